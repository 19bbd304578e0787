import pytest

from qajax import QajaxError
from qajax.documents.reading import document_from_bytes


def read(content):
    return document_from_bytes(content, "file").text


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (r"\ansicpg1252 Rent \'a3640.\par Due\~now \{a\}", "Rent £640.\n\nDue now {a}"),
        (r"\ansicpg1251 \'cc\'e8\'f0", "Мир"),
        (r"{\fonttbl{\f0 Arial;}{\f1\fcharset204 Arial;}}\f0 \'a35 \f1 \'cc\'e8\'f0", "£5 Мир"),
        (r"{\fonttbl{\f1\fcharset128 Gothic;}}\f1 \'83e\'83X\'83g", "テスト"),
        ("caf\xe9 \\u8364?5 {\\uc0\\u8364\\b 6} \\u-10178?\\u-8822?", "café €5 €6 🦊"),
        (r"on {\deleted Monday}{\v no}\strike Sunday\strike0 Friday\v no\plain .", "on Friday."),
        (r"10{\super 6} cells, 40 m\super 2\nosupersub  of H{\sub 2}O", "10^6 cells, 40 m² of H2O"),
        (r"10{\up6 6}, 10\up 5\up0 , 101{\dn4 2}", "10^6, 10^5, 101_2"),
        (
            r"{\fonttbl{\f1 Segoe UI Symbol;}{\f2\fcharset2{\*\panose 05}Symbol;}}"
            r"{\f2\'b3}5 \f2 m\f1 g {\f2\u-3919\'b1}",
            "≥5 μg ±",
        ),
        (r'5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\f3\fs24}}g', "5 μg"),
        (
            r'{\field{\*\fldinst{HYPERLINK "a"}}{\fldrslt{\ul one}}} and '
            r'{\field{\*\fldinst{HYPERLINK "b"}}{\fldrslt{\ul two}}}',
            "one and two",
        ),
        (
            r"In 1841{\footnote Or {\b so}.} it{\pict\bin3 }}}} fell.{\info{\author No}}",
            "In 1841 [1] it fell.\n\n[1] Or so.",
        ),
        (r"a{\shp{\*\shpinst{\sp{\sn x}}{\shptxt Boxed.}}{\shprslt{\*\do{\dptxbxtext Boxed.}}}}", "a\n\nBoxed."),
        (
            r"Fees\par\trowd\cellx1\cellx2\intbl{\b Plan}\cell{\b Price}\cell\row"
            r"\trowd\clvmgf\cellx1\cellx2\intbl Basic\cell 5\par net\cell\row"
            r"\trowd\clvmrg\cellx1\cellx2\intbl\cell 6\cell\row\pard End\par",
            "Fees\n\nPlan: Basic, Price: 5 net.\nPlan: Basic, Price: 6.\n\nEnd",
        ),
        (
            r"\trowd\trhdr\cellx1\cellx2\intbl Plan\cell Price\cell\row\trowd\cellx1\cellx2 A\cell B\cell\row",
            "Plan: A, Price: B.",
        ),
        (r"\deff1{\fonttbl{\f0\fcharset0 A;}{\f1\fcharset161 B;}}\'e1{\f0 \'e1\plain \'e2}\'e3", "αáβγ"),
        (r"{\fonttbl{\f1\fcharset2 Wingdings;}}{\f1\'a8} Tent {\f1\u-3842\'fe} Van", "[ ] Tent [x] Van"),
        (
            r"{\pntext (c)\tab}{\*\pn\pnlvlbody\pnlcltr\pnstart3}One\par{\pntext (d)\tab}Two\par\pard End",
            "(c) One\n\n(d) Two\n\nEnd",
        ),
        (r"{\fonttbl{\f1 Symbol;}}{\pntext\f1\'b7\tab}{\*\pn\pnlvlblt}One\par\pard End", "• One\n\nEnd"),
        (r"{\listtext 3.\tab}\ls1 One\par{\listtext 4.\tab}\ls2 Two\par", "3. One\n\n4. Two"),
        (r"\mac caf\'8e \u163\'a35", "café £5"),
        (r"\ansicpg65001 \'d0\'9c\'f0\'9f\'a6\'8a", "М🦊"),
        (r"\deff0{\fonttbl{\f0\fcharset77 A;}{\f1\cpg866 B;}}\'8e{\f1\'8c}", "éМ"),
        (r"{\headerf Off}{\footerl Off}Body{\tc Entry}{\mvf  moved}", "Body"),
        (r"\titlepg{\headerf On}Body", "Body\n\nOn"),
        (r"{\field{\*\fldinst FORMCHECKBOX{\*\formfield{\ffres25\ffdefres1}}}{\fldrslt}}Tent", "[x] Tent"),
        (r"{\field{\*\fldinst FORMDROPDOWN{\*\formfield{\ffres1{\*\ffl Red}{\*\ffl Gr\'fcn}}}}{\fldrslt{}}}", "Grün"),
        (r"Pay {\deleted forty\par Add }sixty{\strike  now\par}End", "Pay sixty\n\nEnd"),
        (r"\pard\dropcapli3\dropcapt1 W\par\pard alnuts\par Pears", "Walnuts\n\nPears"),
        (r"{\header\pard Osk\par}{\headerf\pard Osk\par}Body{\deleted{\footnote No.}}", "Body\n\nOsk"),
    ],
)
def test_rtf(source, text):
    assert read(rf"{{\rtf1\ansi {source}}}".encode("latin-1")) == text


def test_rtf_that_is_cut_short_is_refused():
    with pytest.raises(QajaxError, match=r"file: is damaged or cut short: it ends before its last closing brace"):
        read(rb"{\rtf1 The rent is {\b 6")
