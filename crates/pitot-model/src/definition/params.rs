//! Checking a run's params against their schemas.

use boon::{Compiler, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::Dag;
use crate::{DagId, JsonMap};

const LOCATION: &str = "urn:pitot:param";

/// A run's value for a param breaks that param's schema.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the param {name} of DAG {dag} is not valid: {violation}")]
pub struct InvalidParam {
    /// The DAG that declares the param.
    pub dag: DagId,
    /// The param's key in `params`.
    pub name: String,
    /// The validator's complaint, which may quote the value.
    pub violation: String,
}

impl Dag {
    /// Refuses a run's params if one breaks its schema. A value in `conf` overrides the DAG's default.
    pub fn check_params(&self, conf: Option<&JsonMap>) -> Result<(), InvalidParam> {
        for (name, schema) in &self.param_schemas {
            let value = conf.and_then(|conf| conf.get(name)).or(self.params.get(name));
            if let Some(violation) = value.and_then(|value| find_violation(schema, value)) {
                return Err(InvalidParam { dag: self.id.clone(), name: name.clone(), violation });
            }
        }
        Ok(())
    }
}

/// Returns how `value` breaks `schema`, if it does. A schema that only Python can read, for example because of its
/// regular expression, is left for the Python tasks to check.
pub(crate) fn find_violation(schema: &Value, value: &Value) -> Option<String> {
    let mut compiler = Compiler::new();
    let mut schemas = Schemas::new();
    // Without this, a reference could read a file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    // Airflow checks most other formats only where an optional package is installed.
    if schema["format"] == "date" {
        compiler.enable_format_assertions();
    }
    compiler.add_resource(LOCATION, schema.clone()).ok()?;
    let index = compiler.compile(LOCATION, &mut schemas).ok()?;
    let error = schemas.validate(value, index).err()?;
    Some(error.causes.first().unwrap_or(&error).kind.to_string())
}
