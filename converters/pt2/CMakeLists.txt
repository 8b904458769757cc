gconv_add_layer(gconv_pt2_converter
  SOURCES archive.cc call_tree.cc graph_importer.cc graph_importer_arguments.cc
          graph_importer_regions.cc guards.cc json.cc names.cc origin.cc program.cc pt2.cc
          size_expression.cc state.cc types.cc
  PUBLIC gconv_files gconv_ir
  PRIVATE deps::json)
