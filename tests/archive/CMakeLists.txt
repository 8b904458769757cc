gconv_add_test(archive_test
  SOURCES base_test.cc compression_test.cc content_id_test.cc damage_test.cc ladder_test.cc
          modules.cc round_trip_test.cc
  NEEDS gconv::gconv gconv_archive gconv_schema)
