// Element types, and the rules by which they combine.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)

namespace reel {

/// The type of a tensor's elements. `boolean` prints as "bool".
// Graph files store a dtype as its position in this list, so add a new one at the end.
enum class DType : uint8_t { boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64, u16, u32, u64 };

/// The families of dtypes, from lowest to highest. An op on dtypes of two kinds gives the dtype of the higher kind.
enum class DTypeKind : uint8_t { boolean, integer, floating };

namespace detail {

/// One row of the table of dtypes. Promotion, limits, printing and the file formats are all computed from these rows.
struct DTypeInfo {
  std::string_view name;
  DTypeKind kind;
  size_t size;  ///< In bytes.
  bool is_signed;
  int digits;        ///< The significant binary digits, as in std::numeric_limits.
  int max_exponent;  ///< Every finite value is below 2 to this power.
  std::string_view safetensors;
  std::string_view numpy;  ///< The type string without its byte order. It is empty if NumPy lacks the dtype.
  uint8_t dlpack;          ///< The DLDataTypeCode.
};

/// The table of dtypes. It is a switch so that a dtype without a row fails to compile.
constexpr DTypeInfo dtype_row(DType dtype) {
  using Kind = DTypeKind;
  // clang-format off
  switch (dtype) {
    //                           name    kind          size signed digits exponent safetensors NumPy DLPack
    case DType::boolean: return {"bool", Kind::boolean,  1, false,  1,    1,       "BOOL",     "b1", 6};
    case DType::u8:      return {"u8",   Kind::integer,  1, false,  8,    8,       "U8",       "u1", 1};
    case DType::u16:     return {"u16",  Kind::integer,  2, false, 16,   16,       "U16",      "u2", 1};
    case DType::u32:     return {"u32",  Kind::integer,  4, false, 32,   32,       "U32",      "u4", 1};
    case DType::u64:     return {"u64",  Kind::integer,  8, false, 64,   64,       "U64",      "u8", 1};
    case DType::i8:      return {"i8",   Kind::integer,  1, true,   7,    7,       "I8",       "i1", 0};
    case DType::i16:     return {"i16",  Kind::integer,  2, true,  15,   15,       "I16",      "i2", 0};
    case DType::i32:     return {"i32",  Kind::integer,  4, true,  31,   31,       "I32",      "i4", 0};
    case DType::i64:     return {"i64",  Kind::integer,  8, true,  63,   63,       "I64",      "i8", 0};
    case DType::f16:     return {"f16",  Kind::floating, 2, true,  11,   16,       "F16",      "f2", 2};
    case DType::bf16:    return {"bf16", Kind::floating, 2, true,   8,  128,       "BF16",     "",   4};
    case DType::f32:     return {"f32",  Kind::floating, 4, true,  24,  128,       "F32",      "f4", 2};
    case DType::f64:     return {"f64",  Kind::floating, 8, true,  53, 1024,       "F64",      "f8", 2};
  }
  // clang-format on
  return {};
}

inline constexpr size_t dtype_count = [] {
  size_t count = 0;
  while (dtype_row(static_cast<DType>(count)).size != 0) ++count;
  return count;
}();

/// Every dtype, in the order of the enum.
inline constexpr auto all_dtypes = [] {
  std::array<DType, dtype_count> dtypes{};
  for (size_t i = 0; i < dtype_count; ++i) dtypes[i] = static_cast<DType>(i);
  return dtypes;
}();

inline constexpr auto dtype_table = [] {
  std::array<DTypeInfo, dtype_count> rows{};
  for (size_t i = 0; i < dtype_count; ++i) rows[i] = dtype_row(all_dtypes[i]);
  return rows;
}();

/// A dtype's row, found with one load.
constexpr const DTypeInfo& info(DType dtype) { return dtype_table[static_cast<size_t>(dtype)]; }

/// Whether `wide` holds every value of `narrow` exactly.
constexpr bool holds(DType wide, DType narrow) {
  const DTypeInfo &a = info(wide), &b = info(narrow);
  return a.kind >= b.kind && a.digits >= b.digits && a.max_exponent >= b.max_exponent && (a.is_signed || !b.is_signed);
}

}  // namespace detail

/// The size of one element in bytes.
constexpr size_t itemsize(DType dtype) { return detail::info(dtype).size; }

constexpr DTypeKind kind_of(DType dtype) { return detail::info(dtype).kind; }
constexpr bool is_floating(DType dtype) { return kind_of(dtype) == DTypeKind::floating; }

/// Whether the dtype is a signed or an unsigned integer. `boolean` is neither.
constexpr bool is_integer(DType dtype) { return kind_of(dtype) == DTypeKind::integer; }
constexpr bool is_unsigned_integer(DType dtype) { return is_integer(dtype) && !detail::info(dtype).is_signed; }

/// Whether the dtype is f16 or bf16.
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// The dtype that arithmetic on `dtype` is carried out in: f32 for f16 and bf16, and otherwise `dtype` itself.
constexpr DType compute_dtype(DType dtype) { return is_half(dtype) ? DType::f32 : dtype; }

/// The dtype of an op's result on tensors of dtypes `a` and `b`. If their kinds differ, it is the dtype of the higher
/// kind. Otherwise it is the smallest dtype of their kind that holds the values of both: u32 with i32 gives i64.
/// No integer dtype holds both u64 and a signed dtype, so that pair throws.
DType promote_types(DType a, DType b);

/// The dtype whose elements are the C++ type `T`.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "a tensor's elements are bool, integers, float or double");
  constexpr DType found = [] {
    const DTypeKind kind = std::is_same_v<std::remove_cv_t<T>, bool> ? DTypeKind::boolean
                           : std::is_integral_v<T>                   ? DTypeKind::integer
                                                                     : DTypeKind::floating;
    for (const DType dtype : detail::all_dtypes) {
      const detail::DTypeInfo& row = detail::info(dtype);
      if (row.kind == kind && row.size == sizeof(T) && row.is_signed == std::is_signed_v<T>) return dtype;
    }
    return DType::boolean;
  }();
  return found;
}

/// The dtype's name, such as "f32". Here and on other types, `format_as` is what lets fmt print a value.
constexpr std::string_view format_as(DType dtype) { return detail::info(dtype).name; }
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace reel

#pragma GCC visibility pop
