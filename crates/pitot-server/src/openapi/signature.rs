//! What each kind of argument and result says about its route.

use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Operation;
use crate::extract::{Body, Paging, PagingQuery, Path, Query, Raw};
use crate::masking::Unmasked;
use crate::problem::Problem;

pub trait Signature<Arguments> {
    fn describe(operation: &mut Operation<'_>);
}

macro_rules! signatures {
    ($(($($argument:ident),*)),*) => {$(
        impl<F, Pending, $($argument: Input),*> Signature<($($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> Pending,
            Pending: Future<Output: Output>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($argument::describe(operation);)*
                Pending::Output::describe(operation);
            }
        }
    )*};
}

signatures!((), (A), (A, B), (A, B, C), (A, B, C, D), (A, B, C, D, E), (A, B, C, D, E, G));

pub trait Input {
    fn describe(_: &mut Operation<'_>) {}
}

impl<T> Input for Extension<T> {}
impl Input for HeaderMap {}

impl<T: JsonSchema> Input for Path<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_path::<T>();
    }
}

impl<T: JsonSchema> Input for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_query::<T>();
    }
}

impl Input for Paging {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_query::<PagingQuery>();
    }
}

impl<T: JsonSchema + DeserializeOwned> Input for Body<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_body::<T>(serde_json::from_str::<T>("{}").is_err());
    }
}

impl<T: JsonSchema> Input for Raw<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_body::<T>(true);
    }
}

pub trait Output {
    fn describe(operation: &mut Operation<'_>);
}

impl<T: Output> Output for Result<T, Problem> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.returns::<T>("200", "application/json", "OK");
    }
}

impl<T: JsonSchema> Output for Unmasked<T> {
    fn describe(operation: &mut Operation<'_>) {
        <Json<T> as Output>::describe(operation);
    }
}

impl<T: JsonSchema> Output for (StatusCode, Json<T>) {
    fn describe(operation: &mut Operation<'_>) {
        operation.returns::<T>("2XX", "application/json", "201 if something was made, else 200");
    }
}

impl<T: JsonSchema> Output for (HeaderMap, Json<T>) {
    fn describe(operation: &mut Operation<'_>) {
        <Json<T> as Output>::describe(operation);
    }
}

impl Output for String {
    fn describe(operation: &mut Operation<'_>) {
        operation.returns::<String>("200", "text/plain", "OK");
    }
}
