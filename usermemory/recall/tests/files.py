"""Builds small files of each supported type."""

import io

import docx
from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image


def build_upload(name, data):
    return SimpleUploadedFile(name, data.encode() if isinstance(data, str) else data)


def build_pdf(*pages, locked=False):
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    for text in pages:
        stream = f"BT /F 12 Tf 20 700 Td ({text}) Tj ET"
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
        resources = "/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R{resources}/Contents {len(objects)} 0 R>>")
    kids = " ".join(f"{5 + 2 * index} 0 R" for index in range(len(pages)))
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    encryption = (
        f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>" if locked else ""
    )
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{encryption}>>\n%%EOF".encode()


def build_scanned_pdf():
    file = io.BytesIO()
    Image.new("L", (50, 50)).save(file, "PDF")
    return file.getvalue()


def build_docx():
    document, file = docx.Document(), io.BytesIO()
    document.add_heading("Lease")
    document.add_paragraph("Pets are\twelcome.").paragraph_format.tab_stops.add_tab_stop(1000)
    document.add_page_break()
    row = document.add_table(1, 2).rows[0]
    row.cells[0].text, row.cells[1].text = "Rent", "950 euros"
    document.save(file)
    return file.getvalue()
