// An error inside a model names the path of the layer that threw it.
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <memory>
#include <thread>

#include "reel/reel.h"

namespace reel::testing {
namespace {

template <class Exception = Error>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "no error";
}

// Every Linear below that is meant to fail has 5 inputs and 4 outputs, and is given this tensor's shape.
Tensor input() { return ones({2, 4}); }

// What stands before the op's own message. It is the whole message if that does not end with the op's.
std::string prefix_of(const std::function<void()>& action) {
  const std::string original = message_of([] { linear(input(), ones({4, 5}), ones({4})); }), all = message_of(action);
  return all.ends_with(original) ? all.substr(0, all.size() - original.size()) : all;
}

struct Block : nn::Module {
  nn::Linear first{4, 4}, second;

  explicit Block(int64_t inputs = 4) : second(inputs, 4) {}
  nn::Parts parts() const override { return {{"first", first}, {"second", second}}; }
  Tensor operator()(const Tensor& x) const { return second(relu(first(x))); }
};

// Its second block fails.
struct Net : nn::Module {
  Variable gain{ones({4})};
  std::vector<Block> blocks{Block(), Block(5), Block()};
  std::optional<nn::LayerNorm> norm{4};

  nn::Parts parts() const override { return {{"gain", gain}, {"blocks", blocks}, {"norm", norm}}; }
  Tensor forward(Tensor x) const {
    for (const Block& block : blocks) x = block(x);
    return (*norm)(x)*gain;
  }
};

template <class Inner>
struct Wrapper : nn::Module {
  Inner inner;

  explicit Wrapper(Inner given) : inner(std::move(given)) { parameters(); }
  nn::Parts parts() const override { return {{"inner", inner}}; }
};

TEST_CASE("an error names the layer's path: eagerly, under a tape, and inside trace and vmap") {
  const Net net;
  net.parameters();
  const auto forward = [&](const Tensor& x) { return net.forward(x); };
  CHECK(prefix_of([&] { forward(input()); }) == "in blocks.1.second: ");
  CHECK(prefix_of([&] { grad([&](const Tensor& x) { return sum(forward(x)); })(input()); }) == "in blocks.1.second: ");
  CHECK(prefix_of([&] { trace(forward)(input()); }) == "in blocks.1.second: ");
  CHECK(prefix_of([&] { vmap(forward)(ones({3, 2, 4})); }) == "in blocks.1.second: ");
  CHECK(message_of([&] { (*net.norm)(ones({3})); }).starts_with("in norm: "));
  optim::SGD optimizer(net.parameters());
  CHECK(prefix_of([&] { optimizer.minimize([&] { return sum(forward(input())); }); }) == "in blocks.1.second: ");
}

TEST_CASE("every kind of layer names its path, and otherwise its type") {
  const auto expect = [](const auto& layer, const std::string& by_itself) {
    const Tensor bad = ones({7});
    const auto alone = std::make_unique<std::decay_t<decltype(layer)>>(clone(layer));
    const std::string plain = message_of([&] { (*alone)(bad); });
    CAPTURE(plain);
    CHECK(plain.starts_with(by_itself));
    const Wrapper model(layer);
    const std::string original = by_itself.starts_with("in ") ? plain.substr(plain.find(": ") + 2) : plain;
    CHECK(message_of([&] { model.inner(bad); }) == "in inner: " + original);
  };
  expect(nn::Linear(5, 4), "in Linear with weight f32[4, 5]: ");
  expect(nn::Conv2d(1, 2, 3), "in Conv2d with weight f32[2, 1, 3, 3]: ");
  expect(nn::ConvTranspose1d(1, 2, 3), "in ConvTranspose1d with weight f32[1, 2, 3]: ");
  expect(nn::LayerNorm(4), "in LayerNorm with weight f32[4]: ");
  expect(nn::RMSNorm(4, {.elementwise_affine = false}), "in RMSNorm: ");
  expect(nn::GroupNorm(1, 4), "in GroupNorm with weight f32[4]: ");
  // These messages begin with the layer's or its op's name already.
  expect(nn::BatchNorm2d(4), "BatchNorm2d: ");
  expect(nn::Embedding(4, 2), "Embedding: ");
  expect(nn::Dropout2d(), "Dropout2d: ");
  expect(nn::LSTM(3, 4), "LSTM: ");
  expect(nn::GRUCell(3, 4), "GRUCell: ");
  expect(nn::MultiheadAttention(4, 2), "MultiheadAttention: ");
  expect(nn::MaxPool2d(2), "max_pool2d: ");
  expect(nn::Softmax(3), "softmax: ");
  expect(nn::Flatten(), "flatten: ");
}

TEST_CASE("a transformer stack names the path down to the sublayer") {
  nn::TransformerEncoder encoder(nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 4, .dropout = 0}), 3);
  encoder.layers[1].linear2 = nn::Linear(5, 4);
  CHECK(prefix_of([&] { encoder(input()); }) == "in layers.1.linear2: ");
  const Wrapper model(encoder);
  CHECK(prefix_of([&] { model.inner(input()); }) == "in inner.layers.1.linear2: ");
  CHECK(message_of([&] { model.inner(ones({2, 3})); }).starts_with("in inner.layers.0.self_attn: MultiheadAttention"));
  CHECK(message_of([&] { model.inner(input(), std::vector<nn::KeyValueCache>()); }).starts_with("in inner: Transf"));
  const auto on_heap = std::make_unique<nn::TransformerEncoder>(std::move(encoder));
  CHECK(prefix_of([&] { (*on_heap)(input()); }) == "in layers.1.linear2: ");

  const nn::TransformerDecoder decoder(nn::TransformerDecoderLayer(4, 2, {.dim_feedforward = 4}), 2);
  CHECK(message_of([&] { decoder(input(), ones({2, 3})); }).starts_with("in layers.0.multihead_attn: "));
  CHECK(message_of([&] { decoder.project(ones({2, 3})); }).starts_with("in layers.0.multihead_attn: "));
}

TEST_CASE("a Sequential names the position of a module, a stateless layer or a lambda") {
  const auto bad = [](const Tensor& x) { return linear(x, ones({4, 5}), ones({4})); };
  CHECK(prefix_of([&] { nn::Sequential(relu, bad)(input()); }) == "in layer 1: ");
  CHECK(message_of([] { nn::Sequential(relu, nn::MaxPool2d(2))(input()); }).starts_with("in layer 1: max_pool2d"));
  const Wrapper model(nn::Sequential(Block(), nn::Sequential(relu, nn::ReLU(), Block(5))));
  CHECK(prefix_of([&] { model.inner(input()); }) == "in inner.1.2.second: ");
  const nn::Sequential chain(nn::Linear(4, 4), nn::Sequential(nn::Linear(5, 4)));
  CHECK(prefix_of([&] { chain(input()); }) == "in layer 1.0: ");
}

TEST_CASE("the path follows copies, moves, clones and changes") {
  Net net;
  net.parameters();
  const Wrapper copied(net), cloned(clone(net));
  CHECK(prefix_of([&] { copied.inner.forward(input()); }) == "in inner.blocks.1.second: ");
  CHECK(prefix_of([&] { cloned.inner.forward(input()); }) == "in inner.blocks.1.second: ");
  net.blocks.erase(net.blocks.begin());
  CHECK(prefix_of([&] { net.forward(input()); }) == "in blocks.0.second: ");
  const Wrapper moved(std::move(net));
  CHECK(prefix_of([&] { moved.inner.forward(input()); }) == "in inner.blocks.0.second: ");

  const Block block(5);
  block.eval();
  CHECK(prefix_of([&] { trace(block)(input()); }) == "in second: ");
  CHECK(prefix_of([&] { clone(block.second)(input()); }) == "in Linear with weight f32[4, 5]: ");
}

TEST_CASE("a layer has a path once its model's parts have been listed, and keeps it when it is replaced") {
  const auto net = std::make_unique<Net>();
  CHECK(prefix_of([&] { net->forward(input()); }) == "in Linear with weight f32[4, 5]: ");
  net->eval();
  CHECK(prefix_of([&] { net->forward(input()); }) == "in blocks.1.second: ");
  net->blocks[1].parameters();
  CHECK(prefix_of([&] { net->forward(input()); }) == "in blocks.1.second: ");
  net->blocks[0].first = nn::Linear(5, 4);
  CHECK(prefix_of([&] { net->forward(input()); }) == "in blocks.0.first: ");
}

TEST_CASE("tied layers have their own paths") {
  struct Tied : nn::Module {
    std::vector<nn::Linear> layers = std::vector(3, nn::Linear(5, 4));
    nn::Parts parts() const override { return {{"layers", layers}}; }
  } const tied;
  tied.parameters();
  CHECK(prefix_of([&] { tied.layers[0](input()); }) == "in layers.0: ");
  CHECK(prefix_of([&] { tied.layers[2](input()); }) == "in layers.2: ");
}

TEST_CASE("a layer may fail while its model is being constructed") {
  struct Probing : nn::Module {
    nn::Linear features{5, 4};
    int64_t width = features(input()).size();
    std::vector<std::unique_ptr<Block>> extras;

    nn::Parts parts() const override {
      nn::Parts named{{"features", features}};
      for (const auto& extra : extras) named.emplace_back("extra", *extra);
      return named;
    }
  };
  CHECK(prefix_of([] { const Probing model; }) == "in Linear with weight f32[4, 5]: ");
}

TEST_CASE("threads get the right paths while other threads make and destroy models") {
  const Net shared, prototype;
  std::atomic<int> wrong = 0;
  const auto work = [&] {
    const auto expect = [&](const char* prefix, const std::function<void()>& action) {
      if (prefix_of(action) != prefix) ++wrong;
    };
    for (int round = 0; round < 20; ++round) {
      const Wrapper own(prototype);
      shared.parameters();
      expect("in blocks.1.second: ", [&] { shared.forward(input()); });
      expect("in inner.blocks.1.second: ", [&] { own.inner.forward(input()); });
    }
  };
  {
    const std::jthread first(work), second(work), third(work);
  }
  CHECK(wrong == 0);
}

TEST_CASE("an exception keeps its type and its fields") {
  struct Own : Error {
    explicit Own(int given) : Error("the user's own"), code(given) {}
    int code;
  };
  const auto in_model = [](const auto& exception) {
    const Wrapper model(nn::Sequential(relu, [&](const Tensor&) -> Tensor { throw exception; }));
    model.inner(input());
  };
  CHECK(message_of<OutOfMemory>([&] { in_model(OutOfMemory("full")); }) == "in inner.1: full");
  CHECK(message_of<std::logic_error>([&] { in_model(std::logic_error("not Reel's")); }) == "not Reel's");
  try {
    in_model(Own(7));
    FAIL("nothing was thrown");
  } catch (const Own& error) {
    CHECK(error.code == 7);
    CHECK(std::string(error.what()) == "in inner.1: the user's own");
  }

  const Block block;
  block.parameters();
  nn::init::constant(block.first.weight, 3e38);
  const debug::NanGuard guard;
  CHECK(message_of<debug::NonFinite>([&] { block(input()); }).starts_with("in first: NaN guard: "));
}

TEST_CASE("neither a call nor its error lists the model's parts") {
  struct Counting : Block {
    nn::Parts parts() const override {
      ++listings;
      return Block::parts();
    }
    mutable int listings = 0;
  } const model;
  model(input());
  CHECK(message_of([&] { model(ones({3})); }).starts_with("in Linear"));
  CHECK(model.listings == 0);
}

}  // namespace
}  // namespace reel::testing
