"""Networks in the files of other programs: BIF, XMLBIF, Hugin NET, XDSL, DSC and UAI."""
