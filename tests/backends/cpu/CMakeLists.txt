gconv_add_test(cpu_test SOURCES cpu_test.cc maps_test.cc product_test.cc NEEDS gconv_backend_cases gconv_cpu)
