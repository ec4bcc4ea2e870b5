# The tools that `make` installs into its cache folder.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libduckdb=1.5.1
  - postgresql=18.6
  - openjdk=17.0.18
  - maven=3.9.16
  - openssl=3.6.5
  - rust=1.96.0
  - rust-std-wasm32-unknown-unknown=1.96.0
  - shellcheck=0.11.0
  - python=3.13.16
  - nodejs=24.16.0
