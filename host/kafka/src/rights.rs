//! Asks the cluster what this client may do with topics, which the Rust bindings have no safe call for.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};

use rdkafka::bindings::rd_kafka_AclOperation_t::{RD_KAFKA_ACL_OPERATION_READ, RD_KAFKA_ACL_OPERATION_WRITE};
use rdkafka::bindings::*;
use rdkafka::error::RDKafkaErrorCode as Code;
use tailrace_core::{Result, transient};

use crate::Cluster;
use crate::cluster::PATIENCE;

pub enum Rights {
    /// The client may not even see whether the topic exists.
    Hidden,
    Missing,
    Present {
        read: bool,
        write: bool,
    },
}

/// # Safety
/// `start` is NULL or points at `len` values.
unsafe fn slice<'a, T>(start: *const T, len: usize) -> Option<&'a [T]> {
    // SAFETY: by this function's contract.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, len) })
}

pub fn rights(cluster: &Cluster, topics: &[&str]) -> Result<BTreeMap<String, Rights>> {
    let names: Vec<_> = topics.iter().filter_map(|&topic| CString::new(topic).ok()).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: each object is created here and destroyed once, after its last use and before the client. The
    // descriptions belong to the event, and are copied out before it goes.
    unsafe {
        let client = cluster.admin.inner().native_ptr();
        let collection = rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let options = rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let queue = rd_kafka_queue_new(client);
        rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        rd_kafka_DescribeTopics(client, collection, options, queue);
        let event = rd_kafka_queue_poll(queue, PATIENCE.as_millis() as i32);
        let answered = !event.is_null() && Code::from(rd_kafka_event_error(event)) == Code::NoError;
        let rights = answered.then(|| {
            let mut len = 0;
            let descriptions =
                rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event), &mut len);
            let rights = |&description: &*const rd_kafka_TopicDescription_t| {
                let (error, mut len) = (rd_kafka_TopicDescription_error(description), 0);
                let operations = slice(rd_kafka_TopicDescription_authorized_operations(description, &mut len), len);
                // A broker that does not tell is given the benefit of the doubt.
                let may = |operation| operations.is_none_or(|operations| operations.contains(&operation));
                let rights = match Code::from(rd_kafka_error_code(error)) {
                    Code::TopicAuthorizationFailed => Rights::Hidden,
                    Code::UnknownTopicOrPartition => Rights::Missing,
                    _ => Rights::Present {
                        read: may(RD_KAFKA_ACL_OPERATION_READ),
                        write: may(RD_KAFKA_ACL_OPERATION_WRITE),
                    },
                };
                (CStr::from_ptr(rd_kafka_TopicDescription_name(description)).to_string_lossy().into_owned(), rights)
            };
            slice(descriptions, len).unwrap_or_default().iter().map(rights).collect()
        });
        rd_kafka_event_destroy(event);
        rd_kafka_queue_destroy(queue);
        rd_kafka_AdminOptions_destroy(options);
        rd_kafka_TopicCollection_destroy(collection);
        rights.ok_or_else(|| transient!("Kafka did not describe the pipeline's topics"))
    }
}
