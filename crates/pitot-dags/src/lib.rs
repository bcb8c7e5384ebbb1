//! YAML definitions, read into the model and validated.
