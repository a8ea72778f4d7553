"""Statistics, figures, the report and the viewer: frames in, frames out."""
