//! This macro turns the table's rows into code.

/// Defines `View` and its descriptions, and declares the file of each row that names one.
///
/// It also defines `with_view_files!(callback)`, which calls the macro `callback` with each of those
/// files and its column. That is how `KernelViews` gets a field for each.
macro_rules! views {
    ($(
        $(#[$doc:meta])*
        $view:ident {
            $(file: $file:ident, column: $column:literal,)?
            $(formula: $formula:expr,)?
            metric: $metric:expr,
            breakdown: $breakdown:expr,
            panel: $panel:expr,
        }
    )*) => {
        $($(pub(super) mod $file;)?)*

        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
            strum::EnumIter, strum::VariantArray,
        )]
        #[serde(rename_all = "snake_case")]
        pub enum View {
            $($(#[$doc])* $view,)*
        }

        impl View {
            pub(crate) const fn description(self) -> Description {
                match self {
                    $(Self::$view => Description {
                        $(formula: Formula::PerKernel($file::compute),)?
                        $(formula: $formula,)?
                        metric: $metric,
                        breakdown: $breakdown,
                        panel: $panel,
                    },)*
                }
            }
        }

        macro_rules! with_view_files {
            ($callback:ident) => {
                $callback! { $($($file $column)?)* }
            };
        }
        pub(super) use with_view_files;
    };
}
pub(super) use views;
