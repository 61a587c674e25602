//! The channel to the shim. Calls reach the host in the order in which they were made.

use std::any::type_name;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use heck::ToLowerCamelCase;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::oneshot;

use super::error::HostError;

/// Sends a call to the host's thread without blocking.
pub(crate) trait RpcChannel: Send + Sync {
    fn call(&self, method: String, arguments: Value, response: oneshot::Sender<Result<Value, HostError>>);
}

/// The running dsh. Its methods are the traits that `calls!` declares.
#[derive(Clone)]
pub(crate) struct Host(Arc<dyn RpcChannel>);

impl Host {
    pub(crate) fn new(channel: Arc<dyn RpcChannel>) -> Self {
        Self(channel)
    }

    pub(super) fn call<T>(&self, method: &str, arguments: Value) -> PendingResponse<T> {
        let (sender, receiver) = oneshot::channel();
        self.0.call(method.to_lower_camel_case(), arguments, sender);
        PendingResponse { receiver, value: PhantomData }
    }
}

/// The response to a call. The call is already sent, so dropping this does not cancel it.
pub(crate) struct PendingResponse<T> {
    receiver: oneshot::Receiver<Result<Value, HostError>>,
    value: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Future for PendingResponse<T> {
    type Output = Result<T, HostError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let response = ready!(Pin::new(&mut self.receiver).poll(context));
        let value = response.map_err(|_| HostError::Closed)??;
        let result =
            T::deserialize(value).inspect_err(|_| tracing::warn!(expected = type_name::<T>(), "invalid host response"));
        Poll::Ready(result.map_err(|error| HostError::InvalidResponse(error.to_string())))
    }
}

/// Declares traits of host calls, implements them for [`Host`], and describes them as TypeScript interfaces.
macro_rules! calls {
    ($(
        $(#[doc = $trait_doc:literal])*
        pub trait $trait:ident {
            $($(#[doc = $doc:literal])* fn $method:ident($($argument:ident: $type:ty),* $(,)?) -> $response:ty;)*
        }
    )*) => {
        $(
            $(#[doc = $trait_doc])*
            pub(crate) trait $trait {
                $($(#[doc = $doc])* fn $method(&self, $($argument: $type),*) -> $crate::host::rpc::PendingResponse<$response>;)*
            }

            impl $trait for $crate::host::rpc::Host {
                $(fn $method(&self, $($argument: $type),*) -> $crate::host::rpc::PendingResponse<$response> {
                    self.call(stringify!($method), serde_json::json!([$($argument),*]))
                })*
            }
        )*

        pub(crate) fn describe_calls(typescript: &mut $crate::host::typescript::TypeScript) {
            $(
                let methods = [$({
                    let arguments = vec![$((stringify!($argument), typescript.declare_type::<$type>())),*];
                    let value = typescript.declare_type::<$response>();
                    let value = if value == "null" { "void" } else { &value };
                    let result = format!("{value} | Promise<{value}>");
                    $crate::host::typescript::format_method(&[$($doc),*], stringify!($method), &arguments, &result)
                }),*];
                typescript.declare_interface(stringify!($trait), &methods);
            )*
        }
    };
}
pub(super) use calls;
