//! Routes that describe themselves: the OpenAPI document is made from the handlers' own signatures.

mod signature;

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, on};
use pitot_client::api;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};
pub use signature::{Input, Output, Signature};

use crate::Server;
use crate::auth::{Right, Rights};
use crate::terms::{CONDITIONS, UnheededConditions};

pub const BASE: &str = "/api/v1";

pub struct Routes {
    pub router: Router<Arc<Server>>,
    pub rights: Rights,
    pub unheeded: UnheededConditions,
    paths: Value,
    request_schemas: SchemaGenerator,
    response_schemas: SchemaGenerator,
}

/// The description of one route, while its handler's arguments and result add to it.
pub struct Operation<'a> {
    path: &'a str,
    json: Value,
    parameters: Vec<Value>,
    routes: &'a mut Routes,
}

impl Default for Routes {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|all| all.definitions_path = "/components/schemas".into());
        let request_schemas = settings.clone().for_deserialize().into();
        let response_schemas = settings.for_serialize().into();
        Self {
            router: Router::new(),
            rights: Rights::new(),
            unheeded: UnheededConditions::new(),
            paths: json!({}),
            request_schemas,
            response_schemas,
        }
    }
}

macro_rules! methods {
    ($($name:ident $method:ident),*) => {$(
        pub fn $name<H, Marker: 'static, Arguments>(&mut self, right: Right, path: &str, handler: H, summary: &str)
        where
            H: Handler<Marker, Arc<Server>> + Signature<Arguments>,
        {
            self.add(Method::$method, right, path, handler, summary);
        }
    )*};
}

impl Routes {
    methods!(get GET, post POST, put PUT, delete DELETE, options OPTIONS);

    fn add<H, Marker: 'static, Arguments>(
        &mut self,
        method: Method,
        right: Right,
        path: &str,
        handler: H,
        summary: &str,
    ) where
        H: Handler<Marker, Arc<Server>> + Signature<Arguments>,
    {
        // A handler's path is such as `pitot_server::routes::runs::clearing::clear`.
        let mut names = std::any::type_name::<H>().split("::").skip_while(|name| *name != "routes");
        let module = names.nth(1).unwrap_or_default();
        let function = names.last().unwrap_or_default();
        let mut json = json!({"operationId": format!("{module}_{function}"), "tags": [module], "summary": summary});
        json["description"] = right.describe().into();
        if right == Right::Open {
            json["security"] = json!([]);
        }
        let mut operation = Operation { path, json, parameters: Vec::new(), routes: self };
        H::describe(&mut operation);
        if method != Method::GET && right.scope().is_some() {
            operation.takes_query::<crate::audit::NoteQuery>();
        }
        operation.returns::<api::Problem>("default", "application/problem+json", "A refusal, with its cause");
        let Operation { mut json, parameters, .. } = operation;
        if method != Method::GET {
            let is_taken = |name: &str| parameters.iter().any(|parameter| parameter["name"] == name);
            let unheeded = CONDITIONS.into_iter().filter(|name| !is_taken(name)).collect();
            self.unheeded.insert((method.clone(), format!("{BASE}{path}")), unheeded);
        }
        json["parameters"] = parameters.into();
        self.paths[format!("{BASE}{path}")][method.as_str().to_lowercase()] = json;

        self.rights.insert((method.clone(), format!("{BASE}{path}")), right);
        let filter = MethodFilter::try_from(method).expect("routes use the standard methods");
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
    }

    pub fn document(mut self) -> Value {
        let mut schemas = self.response_schemas.take_definitions(true);
        schemas.extend(self.request_schemas.take_definitions(true));
        schemas.sort_keys();
        schemas.values_mut().for_each(list_words_as_an_enum);
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Pitot", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas},
        })
    }
}

impl Operation<'_> {
    /// `T` is one value or a tuple of them, in the order of the path.
    pub fn takes_path<T: JsonSchema>(&mut self) {
        let whole = T::json_schema(&mut self.routes.request_schemas).to_value();
        let names = self.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        for (index, name) in names.enumerate() {
            let schema = whole["prefixItems"].get(index).unwrap_or(&whole);
            self.parameters.push(json!({"name": name, "in": "path", "required": true, "schema": schema}));
        }
    }

    /// Each field of `T` is an optional parameter.
    pub fn takes_query<T: JsonSchema>(&mut self) {
        let whole = T::json_schema(&mut self.routes.request_schemas).to_value();
        for (name, schema) in whole["properties"].as_object().into_iter().flatten() {
            // A query has no way to spell null.
            let mut schema = schema["anyOf"].get(0).unwrap_or(schema).clone();
            if let Some(only) = schema["type"].get(0).cloned() {
                schema["type"] = only;
            }
            self.parameters.push(json!({"name": name, "in": "query", "schema": schema}));
        }
    }

    pub fn takes_header(&mut self, name: &str, description: &str) {
        let schema = json!({"type": "string"});
        self.parameters.push(json!({"name": name, "in": "header", "description": description, "schema": schema}));
    }

    pub fn takes_body<T: JsonSchema>(&mut self, is_required: bool) {
        let schema = self.routes.request_schemas.subschema_for::<T>();
        self.json["requestBody"] =
            json!({"required": is_required, "content": {"application/json": {"schema": schema}}});
    }

    pub fn returns<T: JsonSchema>(&mut self, status: &str, media_type: &str, description: &str) {
        let schema = self.routes.response_schemas.subschema_for::<T>();
        self.json["responses"][status] =
            json!({"description": description, "content": {media_type: {"schema": schema}}});
    }
}

/// schemars describes an enum whose variants have docs as a choice of constants. Generators of clients make a proper
/// enum only of the keyword `enum`, so the words go there, and their docs go into the description.
fn list_words_as_an_enum(schema: &mut Value) {
    let Some(choices) = schema["oneOf"].as_array().filter(|choices| choices.iter().all(|one| one["const"].is_string()))
    else {
        return;
    };
    let words = Value::from_iter(choices.iter().map(|choice| choice["const"].clone()));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let meanings =
        choices.iter().map(|choice| format!("\n- `{}`: {}", text(&choice["const"]), text(&choice["description"])));
    let description = format!("{}\n{}", text(&schema["description"]), String::from_iter(meanings));
    *schema = json!({"description": description.trim(), "type": "string", "enum": words});
}
