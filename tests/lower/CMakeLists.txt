gconv_add_test(lower_test SOURCES infer_test.cc passes_test.cc NEEDS gconv_lower)
