gconv_add_layer(gconv_readable_file
  SOURCES annotation.cc digest.cc fingerprint.cc record.cc source_file.cc support_code.cc
          weights_file.cc
  PUBLIC gconv_files gconv_readable_syntax gconv_safetensors)
