# For `dagster dev` in this folder. SDP_TARGET chooses another target than the default.
load_from:
  - python_module:
      module_name: sdp_dagster.definitions
      location_name: sdp
      working_directory: .
