gconv_add_layer(gconv_backend_cases
  SOURCES cases.cc check.cc decoder_cases.cc patterns.cc PUBLIC gconv_rewrites gconv_test_support)
