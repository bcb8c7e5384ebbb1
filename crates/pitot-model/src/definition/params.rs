//! Checking a run's params against their schemas.

use boon::{Compiler, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::Dag;
use crate::JsonMap;

const LOCATION: &str = "urn:pitot:param";

impl Dag {
    pub fn check_params(&self, conf: Option<&JsonMap>) -> Result<(), String> {
        for (name, schema) in &self.param_schemas {
            let value = conf.and_then(|conf| conf.get(name)).or(self.params.get(name));
            if let Some(fault) = value.and_then(|value| fault(schema, value)) {
                return Err(format!("the param {name} of DAG {} is not valid: {fault}", self.id));
            }
        }
        Ok(())
    }
}

/// A schema that only Python can read, as by its regular expression, is left to the tasks that run there.
fn fault(schema: &Value, value: &Value) -> Option<String> {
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
