gconv_add_layer(gconv_files
  SOURCES access.cc crc32.cc extract.cc foreign_files.cc input_file.cc output_file.cc
          output_folder.cc side_files.cc signal_block.cc temporary_path.cc unused_side_files.cc zip.cc
  PUBLIC gconv_base)
