//! Class loading, threads, monitors and frames.
