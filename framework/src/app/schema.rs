//! The OpenAPI schemas of an app's types.

use utoipa::{
    ToSchema,
    openapi::{RefOr, Schema, schema::AdditionalProperties},
};

/// Schemas under their names.
pub type Schemas = Vec<(String, RefOr<Schema>)>;

pub(super) fn add_schema<T: ToSchema>(name: &str, schemas: &mut Schemas) {
    schemas.push((name.to_owned(), T::schema()));
    T::schemas(schemas);
}

/// Says that no variant of an enum takes other members, which the derived schema leaves open.
pub(super) fn close(schema: &mut RefOr<Schema>) {
    let RefOr::T(Schema::OneOf(variants)) = schema else { return };
    for variant in &mut variants.items {
        if let RefOr::T(Schema::Object(object)) = variant
            && !object.properties.is_empty()
        {
            object.additional_properties = Some(Box::new(AdditionalProperties::FreeForm(false)));
        }
    }
}
