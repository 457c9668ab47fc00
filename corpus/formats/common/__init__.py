"""What the readers of several formats share: text decoding, tables, XML and input limits."""

lazy from corpus.formats.common.delimited import Row, Table, read_rows, read_table
lazy from corpus.formats.common.source import decode_text
lazy from corpus.formats.common.xml_tree import parse_xml

__all__ = ["Row", "Table", "decode_text", "parse_xml", "read_rows", "read_table"]
