//! An app's read-only routes. What they return is the operator's word: it is not proved.

mod list;
mod state;
mod table;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use utoipa::{
    IntoParams, ToSchema,
    openapi::{
        RefOr, Schema, Type,
        path::{Parameter, ParameterIn},
        schema::SchemaType,
    },
};

use list::parse;
pub use list::{Lister, Page, Paging, page_limit};
pub use state::{IndexEntry, Order, ReadBy, State, StateError, ViewError, Walk};
pub use table::{Csv, NO_BREAK_SPACES, csv_rows, decimal, unguarded};

use super::schema::{Schemas, add_schema};

/// What a view returns.
pub enum Answer {
    /// A reply, or a page.
    Json(Value),
    /// A table, none of which has been read yet.
    Csv(Csv),
}

type Serve = dyn Fn(&dyn State, &str) -> Result<Answer, ViewError> + Send + Sync;

/// A `GET` route under `/v1`.
pub struct View {
    /// The route's path, such as `/accounts`.
    pub path: &'static str,
    /// A summary of what the route returns.
    pub summary: &'static str,
    /// The route's query parameters.
    pub parameters: Vec<Parameter>,
    /// The media type of the route's answer.
    pub media_type: &'static str,
    /// The schema of the route's answer, followed by the schemas that it refers to.
    pub schemas: Schemas,
    /// Whether the bearer token alone opens the route, even in a confidential app.
    pub is_unsigned: bool,
    serve: Box<Serve>,
}

impl View {
    /// The route that `answer` serves.
    pub fn new<Query, Reply>(
        path: &'static str,
        summary: &'static str,
        answer: fn(&dyn State, Query) -> Result<Reply, ViewError>,
    ) -> Self
    where
        Query: DeserializeOwned + IntoParams + 'static,
        Reply: Serialize + ToSchema + 'static,
    {
        Self::of::<Query, Reply>(path, summary, move |state, query| {
            answer(state, parse(query)?).map(json)
        })
    }

    /// A list that comes in pages. Its parameters are those of `Filter`, `cursor` and `limit`, and
    /// a cursor holds only for the path and the filter that it came from.
    pub fn list<Filter, Item>(
        path: &'static str,
        summary: &'static str,
        page: Lister<Filter, Item>,
    ) -> Self
    where
        Filter: Serialize + DeserializeOwned + IntoParams + 'static,
        Item: Serialize + ToSchema + 'static,
        Page<Item>: ToSchema,
    {
        let mut view = Self::of::<Filter, Page<Item>>(path, summary, move |state, query| {
            let (filter, paging) = Paging::split(path, query)?;
            page(state, filter, &paging).map(json)
        });
        view.parameters.extend(parameters::<list::PagingQuery>());
        add_schema::<Item>(&Item::name(), &mut view.schemas);
        view
    }

    /// A whole list as CSV, which is read and sent a page at a time.
    pub fn csv<Filter, const N: usize>(
        path: &'static str,
        summary: &'static str,
        header: [&'static str; N],
        page: Lister<Filter, [String; N]>,
    ) -> Self
    where
        Filter: Clone + Send + DeserializeOwned + IntoParams + 'static,
    {
        let view = Self::of::<Filter, String>(path, summary, move |_, query| {
            Ok(Answer::Csv(Csv::new(header, parse(query)?, page)))
        });
        Self { media_type: "text/csv", ..view }
    }

    /// Declares that the view shows no client's data, so that a read never needs a signature.
    #[must_use]
    pub fn unsigned(self) -> Self {
        Self { is_unsigned: true, ..self }
    }

    /// Answers a query string.
    pub fn answer(&self, state: &dyn State, query: &str) -> Result<Answer, ViewError> {
        (self.serve)(state, query)
    }

    fn of<Query: IntoParams, Reply: ToSchema>(
        path: &'static str,
        summary: &'static str,
        serve: impl Fn(&dyn State, &str) -> Result<Answer, ViewError> + Send + Sync + 'static,
    ) -> Self {
        let mut schemas = Vec::new();
        add_schema::<Reply>(&Reply::name(), &mut schemas);
        let parameters = parameters::<Query>();
        let (media_type, serve) = ("application/json", Box::new(serve));
        Self { path, summary, parameters, media_type, schemas, is_unsigned: false, serve }
    }
}

/// A query can leave a parameter out, but cannot say `null`, which the derive allows an `Option`.
fn parameters<Query: IntoParams>() -> Vec<Parameter> {
    let mut parameters = Query::into_params(|| Some(ParameterIn::Query));
    let null = SchemaType::Type(Type::Null);
    for schema in parameters.iter_mut().filter_map(|parameter| parameter.schema.as_mut()) {
        match schema {
            RefOr::T(Schema::Object(object)) => {
                if let SchemaType::Array(types) = &object.schema_type
                    && let [only, Type::Null] = &types[..]
                {
                    object.schema_type = only.clone().into();
                }
            }
            RefOr::T(Schema::OneOf(choice)) => choice.items.retain(
                |item| !matches!(item, RefOr::T(Schema::Object(o)) if o.schema_type == null),
            ),
            _ => {}
        }
    }
    parameters
}

fn json(reply: impl Serialize) -> Answer {
    Answer::Json(serde_json::to_value(reply).expect("a reply is JSON"))
}
