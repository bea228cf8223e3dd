"""Makes small PDF and Word files."""

import zipfile
from io import BytesIO
from xml.sax.saxutils import escape

from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

_W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def _dictionary(**fields):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(each) if isinstance(each, str) else each
            for key, each in fields.items()
        }
    )


def pdf(*pages, password=None):
    """Each page is its text, or the bytes of its content stream. An empty page is like a scanned one."""
    writer = PdfWriter()
    font = _dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
    for text in pages:
        page = writer.add_blank_page(595, 842)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F1=font))
        if isinstance(text, str):
            lines = "".join(f"({line}) Tj T* " for line in text.splitlines())
            text = f"BT /F1 10 Tf 12 TL 50 800 Td {lines}ET".encode()
        stream = StreamObject()
        stream.set_data(text)
        page[NameObject("/Contents")] = writer._add_object(stream.flate_encode())
    if password is not None:
        writer.encrypt(password, owner_password="owner", algorithm="AES-128")
    writer.write(file := BytesIO())
    return file.getvalue()


def paragraph(text, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{escape(text)}</w:t></w:r></w:p>'


def row(*cells):
    return f"<w:tbl><w:tr>{''.join(f'<w:tc>{paragraph(each)}</w:tc>' for each in cells)}</w:tr></w:tbl>"


def item(text, num=1, level=0):
    numbering = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{num}"/></w:numPr></w:pPr>'
    return paragraph(text).replace("</w:pPr>", numbering)


def numbering(*levels):
    """List 1 has these levels, each a format and a pattern. List 2 is the same, and starts again at 7."""
    defined = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="1"/><w:numFmt w:val="{format}"/><w:lvlText w:val="{pattern}"/></w:lvl>'
        for at, (format, pattern) in enumerate(levels)
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    return f'<w:abstractNum w:abstractNumId="0">{defined}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{id}"><w:abstractNumId w:val="0"/>{more}</w:num>'
        for id, more in ((1, ""), (2, restart))
    )


def docx(*blocks, footnote=None, **parts):
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {_W}>{xml}</w:{name}>")
        archive.writestr(
            "word/document.xml", f"<w:document {_W}><w:body>{''.join(blocks)}</w:body></w:document>"
        )
        if footnote:
            note = f'<w:footnote w:id="2">{paragraph(footnote)}</w:footnote>'
            archive.writestr("word/footnotes.xml", f"<w:footnotes {_W}>{note}</w:footnotes>")
    return file.getvalue()
