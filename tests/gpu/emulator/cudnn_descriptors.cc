// libcudnn: handles, descriptors and engines. The heuristics put the least exact engines first.

#include <atomic>
#include <cstdio>

#include "tests/gpu/emulator/cudnn_state.h"

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

namespace emulator::cudnn {
namespace {

enum EngineIndex : uint8_t { down_converting, tensor_core, unbuildable, unordered, plain, engine_count };

Descriptor& as_descriptor(cudnnBackendDescriptor_t opaque) { return *static_cast<Descriptor*>(opaque); }

const Descriptor& finalized(cudnnBackendDescriptor_t opaque) {
  if (!as_descriptor(opaque).finalized) misuse("a descriptor of cuDNN is used before it is finalised");
  return as_descriptor(opaque);
}

size_t size_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN: return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR: return 8;
    default: return 4;
  }
}

void require_current(cudnnHandle_t handle) {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  if (handle->context != context) misuse("a handle of cuDNN is used on another GPU");
}

cudnnHandle_t handle_in(const Descriptor& descriptor, Descriptor::Name name) {
  return std::bit_cast<cudnnHandle_t>(descriptor.word(name, CUDNN_TYPE_HANDLE));
}

const Descriptor& engine_of(const Descriptor& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINECFG_ENGINE);
}

int64_t index_of(const Descriptor& engine) { return engine.numbers(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)[0]; }

Descriptor::Attribute holding(std::vector<Descriptor> parts) {
  return {CUDNN_TYPE_BACKEND_DESCRIPTOR, {}, std::move(parts)};
}

Descriptor::Attribute proposals(const Descriptor& graph) {
  const std::vector<int64_t> notes[engine_count] = {
      {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS},
      {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC},
      {},
      {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC},
      {}};
  std::vector<Descriptor> configurations;
  for (int64_t index = 0; index < engine_count; ++index) {
    const Descriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                            {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, holding({graph})},
                             {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {CUDNN_TYPE_INT64, {index}}},
                             {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, {CUDNN_TYPE_NUMERICAL_NOTE, notes[index]}}},
                            true};
    configurations.push_back(
        {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, {{CUDNN_ATTR_ENGINECFG_ENGINE, holding({engine})}}, true});
  }
  return holding(std::move(configurations));
}

Arithmetic arithmetic_of(const Descriptor& engine) {
  static std::atomic<uint32_t> runs = 0;
  const int64_t index = index_of(engine);
  return {.f32_bits = index == down_converting ? bf16_bits
                      : index == tensor_core   ? tf32_bits
                                               : 0,
          .backwards = index != plain && std::popcount(runs++) % 2 == 1};
}

}  // namespace

const Descriptor::Attribute& Descriptor::get(Name name, cudnnBackendAttributeType_t expected) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) misuse("an attribute of cuDNN is not set");
  if (found->second.type != expected) misuse("an attribute of cuDNN has the wrong type");
  return found->second;
}

}  // namespace emulator::cudnn

using namespace emulator;
using namespace emulator::cudnn;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

size_t cudnnGetVersion() { return 91900; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an error of the emulator"; }
void cudnnGetLastErrorString(char* text, size_t size) { std::snprintf(text, size, "as planned"); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  cuCtxGetCurrent(&(*handle)->context);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &as_descriptor(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  if (as_descriptor(descriptor).finalized) misuse("a descriptor of cuDNN is changed after it is finalised");
  Descriptor::Attribute& attribute = as_descriptor(descriptor).attributes[name] = {type};
  for (int64_t i = 0; i < count; ++i) {
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      attribute.parts.push_back(finalized(static_cast<const cudnnBackendDescriptor_t*>(values)[i]));
    } else {
      std::memcpy(&attribute.words.emplace_back(), static_cast<const char*>(values) + i * size_of(type), size_of(type));
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t* count, void* values) {
  const Descriptor::Attribute& attribute = finalized(descriptor).get(name, type);
  *count = std::ssize(attribute.words) + std::ssize(attribute.parts);
  for (int64_t i = 0; i < std::min(room, *count); ++i) {
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      Descriptor& given = as_descriptor(static_cast<cudnnBackendDescriptor_t*>(values)[i]);
      if (given.type != attribute.parts[i].type) misuse("a descriptor of cuDNN has the wrong type");
      given = attribute.parts[i];
    } else {
      std::memcpy(static_cast<char*>(values) + i * size_of(type), &attribute.words[i], size_of(type));
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t opaque) {
  Descriptor& descriptor = as_descriptor(opaque);
  if (descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    require_current(handle_in(descriptor, CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
  } else if (descriptor.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    descriptor.get(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE);
    descriptor.attributes[CUDNN_ATTR_ENGINEHEUR_RESULTS] =
        proposals(descriptor.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
  } else if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    require_current(handle_in(descriptor, CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
    if (index_of(engine_of(descriptor)) == unbuildable || refuses("engines")) return CUDNN_STATUS_NOT_SUPPORTED;
    descriptor.attributes[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] = {CUDNN_TYPE_INT64, {workspace_bytes}};
  }
  descriptor.finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  require_current(handle);
  require_current(handle_in(finalized(plan), CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
  const Descriptor &engine = engine_of(finalized(plan)), &memory = finalized(pack);
  const std::vector<int64_t>& ids = memory.numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const std::vector<int64_t>& pointers = memory.get(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR).words;
  if (ids.size() != pointers.size()) misuse("a variant pack's ids and addresses differ in number");
  std::map<int64_t, const void*> addresses;
  for (size_t i = 0; i < ids.size(); ++i) addresses[ids[i]] = std::bit_cast<const void*>(pointers[i]);
  const auto* workspace =
      std::bit_cast<const void*>(memory.word(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR));
  enqueue(handle->stream,
          [spare = workspace_at(workspace),
           work = work_of(engine.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH), addresses, arithmetic_of(engine))] {
            spare.spoil();
            work();
          });
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
