load_from:
  - python_module:
      module_name: sdp_dagster.definitions
      location_name: sdp
      working_directory: .
