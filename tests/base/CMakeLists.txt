gconv_add_test(base_test SOURCES parallel_test.cc values_test.cc NEEDS gconv_base)
