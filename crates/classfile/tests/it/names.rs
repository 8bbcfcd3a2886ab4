use ijen_classfile::{Kind, descriptor, mutf8};

#[test]
fn a_method_descriptor_splits_into_its_types() {
    let method = b"(IJ[[DLa)b/J;[La;D)[J";
    let names: Vec<_> = descriptor::parameters(method).map(descriptor::source_name).collect();
    assert_eq!(names, ["int", "long", "double[][]", "a)b.J", "a[]", "double"]);
    assert_eq!((descriptor::shape(method), descriptor::return_type(method)), ((8, Kind::Reference), &b"[J"[..]));
    assert_eq!(descriptor::shape(b"()V"), (0, Kind::Void));
}

#[test]
fn malformed_descriptors_are_recognised() {
    for bad in ["", "V", "II", "[", "L;", "La", "La.b;", "La//b;", "L/a;", "La/;", &format!("{}I", "[".repeat(256))] {
        assert!(!descriptor::is_valid_field(bad.as_bytes()), "{bad}");
    }
    for bad in ["", "(", "()", "I)V", "(V)V", "([)V", "(La)V", "()VV", "()[V"] {
        assert!(!descriptor::is_valid_method(bad.as_bytes()), "{bad}");
    }
}

#[test]
fn every_code_unit_survives_modified_utf8() {
    let bytes = mutf8::from_utf16(0..=u16::MAX);
    assert!(mutf8::is_valid(&bytes, false) && mutf8::utf16_units(&bytes).eq(0..=u16::MAX));
    let encoded = b"a\xc0\x80\xc3\xa9\xed\xa0\xbd\xed\xb8\x80";
    assert_eq!((&*mutf8::from_str("a\0é😀"), &*mutf8::to_str(encoded)), (&encoded[..], "a\0é😀"));
    for bad in [&b"\0"[..], b"\x80", b"\xc3", b"\xc1\x81", b"\xe0\x80\x80", "😀".as_bytes()] {
        assert!(!mutf8::is_valid(bad, false), "{bad:x?}");
    }
}
