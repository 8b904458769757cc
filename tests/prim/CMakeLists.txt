gconv_add_test(prim_test SOURCES builder_test.cc text_test.cc NEEDS gconv_prim)
