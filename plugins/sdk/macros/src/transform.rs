use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, ItemFn, Result, Type};

const SIGNATURE: &str = "a transform takes `(config: &Config, row: MyRow)` or `(row: MyRow)`";

pub fn expand(function: &ItemFn) -> Result<TokenStream> {
    let (visibility, signature, name) = (&function.vis, &function.sig, &function.sig.ident);
    let types = signature.inputs.iter().map(|input| match input {
        FnArg::Typed(input) => Ok(&*input.ty),
        FnArg::Receiver(receiver) => Err(Error::new_spanned(receiver, SIGNATURE)),
    });
    let (config, call) = match types.collect::<Result<Vec<_>>>()?[..] {
        [_] => (quote!(::tailrace_plugin::__private::NoConfig), quote!(#name)),
        [Type::Reference(config), _] if config.mutability.is_none() => {
            let config = &config.elem;
            (quote!(#config), quote_spanned!(Span::mixed_site()=> |row| #name(config, row)))
        }
        _ => return Err(Error::new(signature.paren_token.span.join(), SIGNATURE)),
    };
    // A type that is no row or no outcome is then reported at the signature.
    let bind = quote_spanned!(signature.span()=> ::tailrace_plugin::__private::Bound::new);
    let apply = quote_spanned!(signature.span()=> ::tailrace_plugin::__private::Bound::apply);
    // The parameters have mixed-site spans, so that they cannot hide a function of the same name.
    Ok(quote_spanned! {Span::mixed_site()=>
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #visibility struct #name {
            config: #config,
            bound: ::tailrace_plugin::__private::Bound,
        }

        const _: () = {
            use ::std::{option::Option, result::Result, string::String};

            // Natively nothing exports the plugin.
            #[allow(dead_code, unused_variables)]
            impl ::tailrace_plugin::Transform for #name {
                type Config = #config;

                fn prepare(owned: #config, input: &::tailrace_plugin::Schema, _: Option<&str>) -> Result<Self, String> {
                    let config = &owned;
                    Result::Ok(Self { bound: #bind(input, #call)?, config: owned })
                }

                fn plan(&self) -> ::tailrace_plugin::Plan {
                    self.bound.plan()
                }

                fn apply(
                    &mut self,
                    batch: &::tailrace_plugin::Batch,
                ) -> Result<::tailrace_plugin::Output, ::tailrace_plugin::Failure> {
                    let config = &self.config;
                    #apply(&self.bound, batch, #call)
                }
            }
        };

        ::tailrace_plugin::export!(#name);
    })
}
