"""Well-known places, for telling two homes apart when the person does not say that they moved.

A name that is not listed may be a district of the other place, or another name for it.
"""

from wellkept._learning.statements.reading import read, things_in

# No place in a list contains another in it, and each has one name. So Brooklyn, England and Holland are left out.
_CITIES = """
london manchester birmingham leeds liverpool bristol sheffield newcastle nottingham leicester oxford cambridge
brighton york glasgow edinburgh aberdeen cardiff belfast dublin cork galway paris lyon marseille toulouse bordeaux
nantes lille berlin hamburg munich cologne frankfurt stuttgart leipzig dresden vienna graz zurich geneva basel bern bonn
amsterdam rotterdam utrecht brussels antwerp ghent madrid barcelona valencia seville bilbao malaga lisbon porto rome
milan naples turin florence bologna athens istanbul ankara copenhagen stockholm gothenburg oslo bergen helsinki
tallinn riga vilnius warsaw krakow prague budapest bucharest sofia belgrade zagreb kyiv moscow new_york los_angeles
chicago houston phoenix philadelphia san_antonio san_diego dallas austin san_francisco seattle denver boston nashville
portland las_vegas detroit atlanta miami orlando tampa minneapolis pittsburgh baltimore cleveland sacramento charlotte
new_orleans toronto montreal vancouver calgary ottawa edmonton mexico_city guadalajara bogota lima santiago
buenos_aires são_paulo cairo lagos nairobi accra casablanca johannesburg cape_town dubai riyadh tel_aviv tehran karachi
lahore delhi mumbai bangalore chennai hyderabad kolkata pune dhaka bangkok hanoi jakarta manila kuala_lumpur singapore
hong_kong beijing shanghai shenzhen taipei seoul busan tokyo osaka kyoto sydney melbourne brisbane perth adelaide
auckland wellington
"""
_COUNTRIES = """
usa uk ireland canada mexico brazil argentina chile colombia peru france germany spain portugal italy netherlands
belgium switzerland austria poland czechia hungary romania greece turkey sweden norway denmark finland ukraine russia
india pakistan china japan korea thailand vietnam indonesia malaysia philippines australia new_zealand egypt morocco
nigeria kenya ghana israel
"""
_LISTS = [
    {things_in(read(name.replace("_", " ")).plain) for name in names.split()}
    for names in (_CITIES, _COUNTRIES)
]


def are_apart(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether the stems of two names are those of two different cities, or of two different countries."""
    return one != other and any(one in places and other in places for places in _LISTS)
