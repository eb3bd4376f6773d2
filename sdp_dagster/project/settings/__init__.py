"""What `sdp.yml` and the flags say."""
