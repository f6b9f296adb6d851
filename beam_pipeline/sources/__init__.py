"""Lists, folders, annotations and packed files to Samples: `detect` describes a source, and `read` reads it."""
