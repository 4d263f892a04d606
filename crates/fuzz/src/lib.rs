//! The fuzz targets are in `examples/`, and `run` runs them.
