from edge_tools.markdown import markdown_table


def test_columns_line_up_and_a_label_cannot_break_its_row():
    table = markdown_table([["Class", "N"], ["香蕉皮", 12], ["a|b\nc", 3]])
    assert table.splitlines() == ["| Class  | N  |", "| ------ | -- |", "| 香蕉皮 | 12 |", r"| a\|b c | 3  |"]
