//! The shim's types, generated from the Rust declarations.

use std::collections::BTreeMap;

use heck::ToLowerCamelCase;
use ts_rs::{Config, TS, TypeVisitor};

/// Builds a TypeScript module.
pub(crate) struct TypeScript {
    config: Config,
    declarations: BTreeMap<String, String>,
}

impl TypeScript {
    pub(crate) fn new() -> Self {
        Self { config: Config::new().with_large_int("number"), declarations: BTreeMap::new() }
    }

    /// Declares `T` and the types that it references, and returns its TypeScript name.
    pub(crate) fn declare_type<T: TS + 'static + ?Sized>(&mut self) -> String {
        self.visit::<T>();
        T::visit_generics(self);
        T::name(&self.config)
    }

    pub(crate) fn declare_interface(&mut self, name: &str, methods: &[String]) {
        self.declarations.insert(name.into(), format!("export interface {name} {{\n{}}}", methods.concat()));
    }

    pub(crate) fn finish(self) -> String {
        let body: Vec<_> = self.declarations.into_values().collect();
        let version = format!("export const VERSION = '{}'", super::version::ADDON_VERSION);
        format!("// Generated from the Rust declarations by `npm run build`.\n\n{version}\n\n{}\n", body.join("\n\n"))
    }
}

/// One member of an interface. `arguments` are pairs of a name and a TypeScript type.
pub(crate) fn format_method(doc: &[&str], name: &str, arguments: &[(&str, String)], result: &str) -> String {
    let arguments: Vec<_> =
        arguments.iter().map(|(name, kind)| format!("{}: {kind}", name.to_lower_camel_case())).collect();
    format!("  /**{} */\n  {}({}): {result}\n", doc.concat(), name.to_lower_camel_case(), arguments.join(", "))
}

impl TypeVisitor for TypeScript {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Primitives and containers have no declaration of their own.
        if T::output_path().is_none() || self.declarations.contains_key(&T::ident(&self.config)) {
            return;
        }
        let declaration = format!("{}export {}", T::docs().unwrap_or_default(), T::decl(&self.config));
        self.declarations.insert(T::ident(&self.config), declaration);
        T::visit_dependencies(self);
    }
}
