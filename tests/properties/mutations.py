"""Ways to damage a model: in its tree, in its bytes, and in an archive around it."""

import io
import zipfile
from copy import deepcopy

from lxml import etree

ODD_TEXTS = [
    *(
        "",
        " ",
        "0",
        "-1",
        "1.5",
        "9" * 5_000,
        "1e999",
        "NaN",
        "²",
        "true",
        "false",
        "a\nb",
        "x" * 300,
        "..",
        "/",
        "a:b",
    ),
    *("${", "${x}", "#{1/0}", "${a.b(c)}", "=", "=x", "=[1,2]", "R/PT0S", "R/PT1S", "P9999Y", "* * 31 2 *", "<&'\""),
]


def mutate_tree(random, data, donor):
    parser = etree.XMLParser(resolve_entities=False)
    root = etree.fromstring(data, parser)
    foreign = list(etree.fromstring(donor, parser).iter(etree.Element))
    for _ in range(random.randint(1, 3)):
        elements = list(root.iter(etree.Element))
        # Most of a drawn file is coordinates, which would get most of the damage.
        meaningful = [each for each in elements if "/DD/" not in each.tag and "/DI}" not in each.tag]
        pool = meaningful if random.random() < 0.8 else elements
        _change(random, random.choice(pool), random.choice(pool), random.choice(foreign))
    return etree.tostring(root)


def _change(random, element, other, foreign):
    parent, names = element.getparent(), list(element.attrib)
    text = random.choice(random.choice([ODD_TEXTS, other.values() or ODD_TEXTS]))
    match random.randrange(10):
        case 0 if parent is not None:
            parent.remove(element)
        case 1 if parent is not None:
            parent.append(deepcopy(element))
        case 2 if element is not other and element not in other.iterancestors():
            other.append(element)
        case 3:
            element.append(deepcopy(foreign))
        case 4:
            element.tag = random.choice([other, foreign]).tag
        case 5 if names:
            del element.attrib[random.choice(names)]
        case 6:
            element.attrib.update({name: value for name, value in foreign.items() if name != "id"})
        case 7 | 8 if names:
            element.set(random.choice(names), text)
        case _:
            element.text = text


def mutate_bytes(random, data):
    damaged = bytearray(data)
    for _ in range(random.randint(1, 3)):
        # The ends hold what steers a reader: the declaration, or an archive's headers.
        at = random.choice([random.randrange(len(data)), random.randrange(60), len(data) - random.randrange(100)])
        new = random.choice([random.randbytes(1), random.randbytes(4), b"\xff" * 4, b"\0", b"&", b"9"])
        damaged[at : at + random.choice([len(new), len(new), 0, 20])] = new
    return bytes(damaged)


def archive(random, data):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as written:
        member = zipfile.ZipInfo(random.choice(["processdefinition.xml", "models/å.bpmn"]))
        written.writestr(member, data, random.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
    return packed.getvalue()
