gconv_add_test(readable_test
  SOURCES edits_test.cc example.cc syntax_test.cc write_test.cc
  NEEDS gconv_readable_converter)
