gconv_add_test(cpu_test SOURCES cpu_test.cc elementwise_loops_test.cc gemm_test.cc narrow_gemm_test.cc
               NEEDS gconv_backend_cases gconv_cpu)
