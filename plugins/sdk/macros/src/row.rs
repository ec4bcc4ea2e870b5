use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DataStruct, DeriveInput, Error, Field, Fields, Index, Lifetime, LitInt, LitStr, Result, Token};

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "a row is a struct with named fields, one for each column"));
    };
    if let Some(parameter) = input.generics.type_params().next() {
        return Err(Error::new_spanned(parameter, "a row may have lifetimes, but no type parameters"));
    }
    let name = &input.ident;
    let descriptions = fields.named.iter().map(describe).collect::<Result<Vec<_>>>()?;
    let names: Vec<_> = fields.named.iter().map(|field| &field.ident).collect();
    let types: Vec<_> = fields.named.iter().map(|field| &field.ty).collect();
    let places: Vec<_> = (0..names.len()).map(Index::from).collect();

    // A row that is read borrows from its batch. One with a `&'static str` can therefore only be computed.
    let mut lifetimes: Vec<_> = input.generics.lifetimes().map(|parameter| parameter.lifetime.clone()).collect();
    if types.iter().any(|ty| ty.to_token_stream().to_string().contains("'static")) {
        lifetimes.push(Lifetime::new("'static", Span::call_site()));
    }
    let (_, arguments, bounds) = input.generics.split_for_impl();
    let parameters = &input.generics.params;
    Ok(quote! {
        const _: () = {
            use ::std::result::Result;
            use ::tailrace_plugin::__private as __row;

            impl<#parameters> ::tailrace_plugin::Row for #name #arguments #bounds {
                const FIELDS: &'static [__row::Description] = &[#(#descriptions),*];

                #[inline]
                fn write(&self, builders: &mut [__row::Builder]) -> Result<(), __row::Fault> {
                    #(__row::write(&self.#names, builders, #places)?;)*
                    Result::Ok(())
                }
            }

            impl<'__batch: #(#lifetimes +)*, #parameters> __row::ReadRow<'__batch> for #name #arguments #bounds {
                type Readers = (#(__row::Reader<'__batch, #types>,)*);

                fn readers(sources: &__row::Sources<'__batch, '_>) -> Result<Self::Readers, ::tailrace_plugin::Failure> {
                    Result::Ok((#(sources.reader(#places)?,)*))
                }

                #[inline(always)]
                fn read(readers: &Self::Readers, row: usize) -> Result<Self, __row::Fault> {
                    Result::Ok(Self { #(#names: readers.#places.field(row, #places)?),* })
                }
            }
        };
    })
}

fn describe(field: &Field) -> Result<TokenStream> {
    let name = field.ident.as_ref().map(|name| name.unraw().to_string()).unwrap_or_default();
    let (mut column, mut size) = (name.clone(), TokenStream::new());
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("row")) {
        attribute.parse_nested_meta(|meta| {
            if meta.path.is_ident("column") {
                column = meta.value()?.parse::<LitStr>()?.value();
            } else if meta.path.is_ident("decimal") {
                let inside;
                syn::parenthesized!(inside in meta.input);
                let precision: u8 = inside.parse::<LitInt>()?.base10_parse()?;
                inside.parse::<Token![,]>()?;
                let scale: u8 = inside.parse::<LitInt>()?.base10_parse()?;
                if !(1..=38).contains(&precision) || scale > precision {
                    return Err(meta.error("the precision is from 1 to 38, and the scale is at most the precision"));
                }
                size = quote!(.decimal(#precision, #scale));
            } else {
                return Err(meta.error("expected `column = \"Name\"` or `decimal(precision, scale)`"));
            }
            Ok(())
        })?;
    }
    let ty = &field.ty;
    Ok(quote_spanned!(ty.span()=> ::tailrace_plugin::__private::Description::of::<#ty>(#name, #column)#size))
}
