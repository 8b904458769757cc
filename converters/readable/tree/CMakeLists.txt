gconv_add_layer(gconv_readable_tree
  SOURCES bodies.cc calls.cc classes.cc constants.cc expansion.cc instances.cc layers.cc 
          local_names.cc loops.cc          methods.cc modules.cc printer.cc reader.cc
  PUBLIC gconv_readable_file)
