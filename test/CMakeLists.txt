configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
if(BUILD_TESTING)
  add_subdirectory(CudaStandIn)
endif()
