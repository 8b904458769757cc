gconv_add_layer(gconv_schedule
  SOURCES arena.cc epilogues.cc expression.cc memory.cc schedule.cc text.cc view.cc
  PUBLIC gconv_prim)
