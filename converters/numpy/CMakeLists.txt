gconv_add_layer(gconv_numpy
  SOURCES header.cc npy.cc npz.cc
  PUBLIC gconv_base
  PRIVATE gconv_files deps::zlib)
