"""Row blocks over Dask collections."""
