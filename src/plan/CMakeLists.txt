# The IR is private, so that a backend cannot reach it.
gconv_add_layer(gconv_plan
  SOURCES arena.cc containers.cc epilogues.cc expression.cc memory.cc program.cc schedule.cc
          scope.cc segment.cc slot.cc support.cc tracer.cc view.cc
  PUBLIC gconv_prim
  PRIVATE gconv_ir)
add_subdirectory(host)
add_subdirectory(rewrites)
add_subdirectory(rules)
