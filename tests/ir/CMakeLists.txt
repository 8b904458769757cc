gconv_add_test(ir_test SOURCES formula_test.cc guards_test.cc ir_test.cc NEEDS gconv_ir)
