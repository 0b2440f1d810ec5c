// CSV files as people save them.
#include "reel/io/csv.h"

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/ops/creation.h"
#include "reel/ops/view.h"
#include "tests/api/io/scratch.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;
using namespace std::string_literals;

namespace {

using Names = std::vector<std::string>;

struct Csv : Scratch {
  io::Table load(const std::string& text, const io::CsvOptions& options = {}) const {
    return io::load_csv(holding(text), options);
  }
  void expect_table(const std::string& text, const Tensor& values, const Names& names,
                    const io::CsvOptions& options = {}) const {
    CAPTURE(text);
    io::Table table;
    CHECK_NOTHROW(table = load(text, options));
    if (table.values.defined()) expect_equal(table.values, values);
    CHECK(table.names == names);
  }
  void expect_wrong(const std::string& text, std::string_view place, std::string_view advice,
                    const io::CsvOptions& options = {}) const {
    CAPTURE(text);
    expect_error([&] { load(text, options); }, {"load_csv", path.native(), place, advice});
  }
};

}  // namespace

TEST_CASE_METHOD(Csv, "every way to save a table gives the clean file's result") {
  const Tensor clean = tensor({{1.5, -2.0, 3.0}, {1234.5, 0.25, 6.0}});
  for (const char* text : {
           "a,b,c\n1.5,-2,3\n1234.5,0.25,6\n",
           "\ufeffa,b,c\r\n1.5,-2,3\r\n1234.5,0.25,6",
           "a,b,c\r1.5,-2,3\r1234.5,.25,6.\r",
           "a;b;c\n1,5;-2;3\n1234,5;0,25;6\n",
           "a;b;c\n1,5;\u22122;+3\n1.234,5;2,5E-1;6\n",
           "a\tb\tc\n1,5\t-2\t3\n1\u00a0234,5\t0,25\t6\n",
           "a|b|c\n1.5|-2|3\n1'234.5|0.25|6\n",
           "sep=;\na;b;c\n1.5;-2;3\n1234.5;0.25;6\n",
           "\"a\",\"b\",\"c\"\n\"1,5\",\"-2\",\"3\"\n\"1234,5\",\"0,25\",\"6\"\n",
           "a, b, c\n 1.5, -2 , 3\n\"1,234.5\", \"0.25\", 6\n",
           "\na,b,c\n\n1.5,-2,3\n  \n1234.5,0.25,6\n,,\n\n,,\n",
           "Results, 2024\nTaken by \"hand\n\na;b;c\n1,5;-2;3\n1234,5;0,25;6\n",
           "Results,,\nYear,2024,\n,,\na,b,c\n1.5,-2,3\n1234.5,0.25,6\n",
           ",a,b,c,,\n,1.5,-2,3,,\n,1234.5,0.25,6,,\n",
           "a,b,c\n1.5,-2,3,\n1234.5,0.25,6,\n",
           "# made by savetxt\n# a b c\n  1.5e+00  -2   3\n1234.5 0.25 6 \n",
           "a,b,c\n# first\n1.5,-2,3\n# second, 2\n1234.5,0.25,6\n",
       }) {
    expect_table(text, clean, {"a", "b", "c"});
  }
  std::string utf16 = "\xff\xfe";
  for (const char16_t unit : u"ä\tb\tc\r\n1.5\t-2\t3\r\n1234.5\t0.25\t6"s) utf16 += raw(unit);
  expect_table(utf16, clean, {"ä", "b", "c"});
  expect_wrong(utf16 + "1", "UTF-16", "damaged");
  expect_table("\xe4;b;c\r\n1,5;-2;3\r\n1234,5;0,25;6\r\n", clean, {"\xe4", "b", "c"});  // Windows-1252.
  expect_table("1.5,-2,3\n1234.5,0.25,6\n", clean, {});
  expect_table("A title\n1,5;-2;3\n1234,5;0,25;6\n", clean, {});
  expect_table("\"x, \"\"y\"\"\",\"two\nlines\"\n1,2\n", tensor({{1.0, 2.0}, {1.0, 2.0}})[Slice(0, 1)],
               {"x, \"y\"", "two\nlines"});
  expect_table("a,b\n", zeros({0, 2}), {"a", "b"});
  expect_table(",x\n0,True\n1,False\n", tensor({{0.0, 1.0}, {1.0, 0.0}}), {"", "x"});
}

TEST_CASE_METHOD(Csv, "a file with two readings gets a message, and an option settles it") {
  const auto column = [](double first, double second) { return tensor({first, second})[{ellipsis, newaxis}]; };
  const std::string thousands = "a;b\n1;1.234\n2;5\n";
  expect_wrong(thousands, "line 2, column 2: '1.234'", ".decimal_mark");
  expect_table(thousands, tensor({{1.0, 1.234}, {2.0, 5.0}}), {"a", "b"}, {.decimal_mark = '.'});
  expect_table(thousands, tensor({{1.0, 1234.0}, {2.0, 5.0}}), {"a", "b"}, {.decimal_mark = ','});
  expect_wrong("a,b\n1,\"1,234\"\n", "line 2, column 2", ".decimal_mark");
  expect_wrong("a;b\n1,5;2\n1;2.5\n", "line 3, column 2", "decimal mark ','");

  expect_wrong("price\n1,5\n2,5\n", "line 2, column 1", ".delimiter");
  expect_table("price\n1,5\n2,5\n", column(1.5, 2.5), {"price"}, {.delimiter = ';'});
  expect_table("price\n1,5\n2\n", column(1.5, 2), {"price"}, {.decimal_mark = ','});
  expect_table("title\n1,5\n2,5\n", tensor({{1.0, 5.0}, {2.0, 5.0}}), {}, {.delimiter = ','});
  expect_table("1,5\n2,5\n", tensor({{1.0, 5.0}, {2.0, 5.0}}), {});
  expect_wrong("1,5\n2,05\n", "line 2, column 1", ".delimiter");
  expect_table("price\n100 \n200 \n", column(100, 200), {"price"});
  // A blank line sets a title apart, and every line counts, whatever ends the lines.
  for (const char* text : {"title\n\n1,5\n2,5\n", "title\r\n\r\n1,5\r\n2,5\r\n"}) {
    expect_table(text, tensor({{1.0, 5.0}, {2.0, 5.0}}), {});
  }
  for (const char* text : {"title\n1,5\n2.5,3\n", "title\r\n1,5\r\n2.5,3\r\n"}) {
    expect_table(text, tensor({{1.0, 5.0}, {2.5, 3.0}}), {});
  }

  const Tensor rows = tensor({{0.5, 1.0, 2.0}, {3.0, 4.0, 5.0}});
  expect_wrong("x,2020,2021\n0.5,1,2\n3,4,5\n", "line 1, column 1: 'x'", ".header");
  expect_table("x,2020,2021\n0.5,1,2\n3,4,5\n", rows, {"x", "2020", "2021"}, {.header = true});
  expect_wrong("0,1,2\n0.5,1,2\n3,4,5\n", "line 1, column 1", ".header");
  expect_wrong("a,b,c\nm,s,kg\n0.5,1,2\n3,4,5\n", "line 2, column 1: 'm'", ".skip_lines");
  expect_table("a,b,c\nm,s,kg\n0.5,1,2\n3,4,5\n", rows, {"m", "s", "kg"}, {.skip_lines = 1});
  expect_table("a,b,c\nm,s,kg\n0.5,1,2\n3,4,5\n", rows, {}, {.skip_lines = 2, .header = false});
}

TEST_CASE_METHOD(Csv, "where options place the header, a comment is one only just above the numbers") {
  const Tensor rows = tensor({{1.0, 2.0}, {3.0, 4.0}});
  for (const io::CsvOptions& options : {io::CsvOptions{.header = true}, io::CsvOptions{.skip_lines = 0}}) {
    expect_table("# by hand, in May\n# twice\nx,y\n1,2\n3,4\n", rows, {"x", "y"}, options);
    expect_table("# a note\nx\n1\n3\n", tensor({1.0, 3.0})[{ellipsis, newaxis}], {"x"}, options);
    expect_table("# x,y\n1,2\n3,4\n", rows, {"x", "y"}, options);
    expect_wrong("# x,y\n1,oops\n3,4\n", "line 2, column 2: 'oops'", "no number", options);
  }
  expect_table("A title\n# by hand, in May\nx,y\n1,2\n3,4\n", rows, {"x", "y"}, {.header = true});
}

TEST_CASE_METHOD(Csv, "a wrong cell or row is named, and never dropped") {
  expect_wrong("a,b\n1,oops\n3,4\n", "line 2, column 2: 'oops'", "no number");
  expect_wrong("a,b\noops\n3,4\n", "line 2, column 2", "the row ends");
  expect_wrong("1,oops\n3,4\n", "line 1, column 2: 'oops'", "no number");
  expect_wrong("\"a\n\",b\r\n\r\n1,2\r\n3,4%\r\n", "line 5, column 2: '4%'", "no number");
  expect_wrong("a,b\n1,x\n2,y\nthe,end\n", "line 2, column 2", ".columns");
  expect_wrong("a,b\n1,2\n3\n", "line 3, column 2", "the row ends");
  expect_wrong("a,b\n1,2\n3,4,5\n", "line 3, column 3: '5'", "outside the table");
  expect_wrong("a,b\n1,2\n3,\"4\n", "line 3, column 2", "never closed");
  expect_wrong("a,b\n1,x\n2,\"y\n3,\"z\"\n", "line 3, column 2", "never closed", {.columns = {"a"}});
  expect_wrong("a,b\n1,2\n#N/A,4\n", "line 3, column 1", ".missing");
  for (const char* cell : {"1e", "--1", "+-1", "1 2", "0x10", "1.2.3", "12'34", "2024-01-02", "1e999"}) {
    expect_wrong("a;b\n1.5;2\n3;"s + cell, "line 3, column 2", "no number");
  }
  expect_wrong("only\nsome\nwords\n", "line 3", "no row holds any");
  expect_wrong("\n,,\n", "", "no table");
  expect_wrong("a\0b"s, "", "zero byte");
}

TEST_CASE_METHOD(Csv, "options choose the columns, the dtype, and what is missing") {
  const std::string flowers = "Flowers\nname,length,width,note\nrose,1.5,,\"red; \"\"big\"\"\"\niris,NA,4,\n";
  const io::Table table = load(flowers, {.columns = {"width", 1}, .missing = NAN});
  CHECK(table.names == Names{"width", "length"});
  expect_equal(table.values, tensor({{NAN, 1.5F}, {4.0F, NAN}}));
  expect_equal(table.column("length"), tensor({1.5F, NAN}));
  expect_table(flowers, tensor({{1.5, -1.0}, {-1.0, 4.0}}), {"length", "width"}, {.columns = {1, 2}, .missing = -1});
  expect_error([&] { table.column("name"); }, {"0 columns called 'name'", "['width', 'length']"});
  expect_wrong(flowers, "line 3, column 3", ".missing", {.columns = {"width"}});
  expect_wrong(flowers, "line 2 has no column 'height'", "'length'", {.columns = {"height"}});
  expect_wrong("1,2\n", "position 2", "from 0", {.columns = {2}});
  expect_wrong("1,2\n", "position -1", "from 0", {.columns = {-1}});
  expect_wrong("a,a\n1,2\n", "line 1", "two columns called 'a'", {.columns = {"a"}});

  expect_equal(load("9007199254740993,2.0\n", {.dtype = DType::i64}).values[0], tensor({9007199254740993, 2}));
  expect_equal(load("0.1,-inf,nan\n", {.dtype = DType::f64}).values[0], tensor({0.1, -INFINITY, NAN}, DType::f64));
  expect_table("1e-400,2e-400\n3,4\n", tensor({{0.0, 0.0}, {3.0, 4.0}}), {});
  expect_wrong("1,2.5\n", "line 1, column 2", "does not fit i64", {.dtype = DType::i64});
  expect_wrong("1,1e18\n", "line 1, column 2", "digits alone", {.dtype = DType::i64});
  expect_wrong("1,256\n", "line 1, column 2", "does not fit u8", {.dtype = DType::u8});
  expect_wrong("1,1e39\n", "line 1, column 2", "does not fit f32");
  expect_error([&] { load("1", {.decimal_mark = ';'}); }, {"load_csv", "decimal mark"});
}

TEST_CASE_METHOD(Csv, "unsigned columns are exact over their whole range") {
  const Tensor ids = load("id\n0\n9223372036854775809\n18446744073709551615\n", {.dtype = DType::u64}).column("id");
  CHECK(ids.dtype() == DType::u64);
  CHECK(ids.to_vector<uint64_t>() == std::vector<uint64_t>{0, 9223372036854775809U, UINT64_MAX});
  expect_table("1,65535\n", tensor({1, 65535}, DType::u16)[{newaxis, ellipsis}], {}, {.dtype = DType::u16});
  expect_table("1,4294967295\n", tensor({int64_t{1}, 4294967295}, DType::u32)[{newaxis, ellipsis}], {},
               {.dtype = DType::u32});
  expect_wrong("1,65536\n", "line 1, column 2", "does not fit u16", {.dtype = DType::u16});
  expect_wrong("1,4294967296\n", "line 1, column 2", "does not fit u32", {.dtype = DType::u32});
  for (const char* cell : {"-1", "18446744073709551616", "1e20"}) {
    expect_wrong("1,"s + cell, "line 1, column 2", "does not fit u64", {.dtype = DType::u64});
  }
  expect_wrong("1,1e19", "line 1, column 2", "digits alone", {.dtype = DType::u64});
  expect_wrong("1,9223372036854775808\n", "line 1, column 2", "does not fit i64", {.dtype = DType::i64});
}

TEST_CASE_METHOD(Csv, "what pandas writes for unnamed columns and for missing values keeps its place") {
  const std::string with_index = ",0,1\n0,0.5,2\n1,0.25,3\n";
  expect_wrong(with_index, "line 1", ".header");
  expect_wrong(with_index, "line 1", ".header", {.columns = {1, 2}});
  expect_wrong("0,1\n0.5,0.25\n", "line 1", ".header");
  expect_wrong("1,,3\n4,,6\n", "line 1, column 2", ".missing");
  expect_table("1,,3\n4,,6\n", tensor({{1.0, -1.0, 3.0}, {4.0, -1.0, 6.0}}), {}, {.missing = -1});
  expect_table("x\n1\n\"\"\n\n3\n", tensor({{1.0}, {-1.0}, {3.0}}), {"x"}, {.missing = -1});
}

TEST_CASE_METHOD(Csv, "a row of empty cells is missing values or an error, unless it is to be left out") {
  const std::string text = "a,b\n,\n1,2\n3,4\n,\n";
  const Tensor full_rows = tensor({{1.0, 2.0}, {3.0, 4.0}});
  expect_table(text, tensor({{NAN, NAN}, {1.0F, 2.0F}, {3.0F, 4.0F}, {NAN, NAN}}), {"a", "b"}, {.missing = NAN});
  expect_table(",\n1,2\n", tensor({{-1.0, -1.0}, {1.0, 2.0}}), {}, {.missing = -1});
  expect_table("Title,\n,\n1,2\n3,4\n", full_rows, {}, {.missing = -1});
  expect_table(text, full_rows, {"a", "b"}, {.skip_empty_rows = true});
  expect_table(text, full_rows, {"a", "b"}, {.missing = NAN, .skip_empty_rows = true});
  expect_wrong(text, "line 2 has only empty cells", ".missing");
  expect_wrong("a;b\n1;2\n;\n3;4\n", "line 3", ".skip_empty_rows");
  expect_wrong("y\n1\n\"\"\n3", "line 3", ".missing");
  expect_wrong("y\n1\n \"\"\n", "line 3", ".missing");
}

TEST_CASE_METHOD(Csv, "different integers of a column never become equal") {
  const std::string times = "t,x\n1700000001,1\n5,2\n1700000060,3\n";
  expect_wrong(times, "line 4, column 1: '1700000060' and the '1700000001' of line 2", ".dtype");
  expect_equal(load(times, {.dtype = DType::f64}).column("t"), tensor({1700000001, 5, 1700000060}, DType::f64));
  expect_equal(load(times, {.columns = {"x"}}).column("x"), tensor({1.0, 2.0, 3.0}));
  expect_wrong("t\n-16777217.0\n-1.6777216e7\n", "both be -16777216 in f32", ".dtype");
  expect_wrong("2048\n2049\n", "in f16", ".dtype", {.dtype = DType::f16});
  expect_wrong("256\n257\n", "in bf16", ".dtype", {.dtype = DType::bf16});
  expect_wrong("9007199254740993\n9007199254740992\n", "in f64", ".dtype to i64", {.dtype = DType::f64});
  expect_wrong("18446744073709551615\n18446744073709551614\n", "line 2", ".columns", {.dtype = DType::f64});
  expect_wrong("1\n65519.9999\n", "does not fit f16", ".dtype", {.dtype = DType::f16});

  // These are only rounded: they stay apart, were equal, are in two columns, or are no integers.
  expect_table("1411778724,1411778725\n331449281,1.00000001e30\n331449281,1.00000002e30\n",
               tensor({{1411778724.0F, 1411778725.0F}, {331449281.0F, 1e30F}, {331449281.0F, 1.00000002e30F}}), {});
}

TEST_CASE_METHOD(Csv, "a wide table's columns are chosen by name") {
  constexpr int64_t width = 10'000;
  io::CsvOptions options;
  std::string header, row;
  for (int64_t i = 0; i < width; ++i) {
    header += "c" + std::to_string(i) + ",";
    row += std::to_string(i) + ",";
    options.columns.emplace_back("c" + std::to_string(width - 1 - i));
  }
  for (int i = 0; i < 7; ++i) header += "\n" + row;
  expect_equal(load(header, options).values, broadcast_to(arange(width - 1.0, -1.0, -1.0), {7, width}));
}
