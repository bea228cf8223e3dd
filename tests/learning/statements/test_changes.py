import pytest

from wellkept._learning.statements import find_statements, repeats, replaces
from wellkept._learning.statements.finding import THRESHOLD


def retires(old_message, new_message):
    """Whether any statement of the new message replaces one of the old, as found by words alone."""
    olds, news = find_statements([old_message, new_message], None)
    olds = [old for old in olds if old.confidence >= THRESHOLD]
    assert olds, "the earlier statement was not found"
    return any(
        replaces(new_message[new.start : new.stop], new, old_message[old.start : old.stop], old)
        for new in news
        for old in olds
    )


CHANGES = """
I live in Berlin | We finally finished the move to Lisbon!
I live in Berlin. | I moved from Berlin to Lisbon.
i live in leeds | i moved to york last month
I live in a small flat in Berlin with my wife and two kids. | We moved to Lisbon.
I live in Berlin. | I don't live in Berlin anymore.
We moved to Lisbon. | I live in Porto now.
I'm based in Austin, Texas. | We moved to Dallas, Texas.
I live in New York. | I moved to New Orleans.
I live in Berlin. | My husband and I have moved to Hamburg.
I live in Berlin. | I used to live in Berlin, but now I live in Madrid.
I work at Acme. | I started a new job at Initech.
I work at Acme. | I work at Initech now.
I'm a nurse. | I work as a teacher now.
I'm a teacher. | I retired last month.
I work at Google as a designer. | I left Google.
I'm a junior developer at Acme. | I got promoted to senior developer.
I'm unemployed. | I got a job at the post office!
I work as a nurse at St Mary's. | I quit my job.
I'm vegetarian. | I'm vegan now.
I'm vegan. | I'm not vegan anymore.
I'm a vegetarian. | I've started eating meat again.
I don't eat meat. | I eat meat again now.
I'm vegetarian. | I eat fish now, so I'm pescatarian.
I don't drink coffee. | I've started drinking coffee again.
I drink coffee every morning. | I gave up coffee.
I take warfarin. | I stopped taking warfarin.
I'm on 20mg of atorvastatin every night. | My doctor took me off atorvastatin.
I take metformin for my diabetes. | I no longer take metformin.
I take 10mg of lisinopril. | I now take 20mg of lisinopril.
I take 50mg of sertraline. | My sertraline dose was increased to 100mg.
I take warfarin. | My doctor switched me from warfarin to apixaban.
I'm allergic to eggs. | I'm no longer allergic to eggs.
I smoke a pack a day. | I quit smoking.
My thesis is due on 15 May. | My thesis deadline has moved to 1 June.
The Apollo deadline is March 3. | The Apollo deadline got pushed to April 10.
The grant report is due on 3 March. | The grant report is now due on 17 March.
Always use British spelling. | Use American spelling from now on.
Always use British spelling. | You can stop using British spelling.
Always use bullet points. | You can stop using bullet points.
Always answer in bullet points. | No more bullet points, please.
Always format your answers as bullet points. | Don't use bullet points anymore.
Never use emojis. | You can use emojis again.
Never use emojis. | Forget what I said about emojis.
Always keep answers short. | From now on give me detailed answers.
Keep your replies short and simple. | I prefer long, detailed answers now.
Always answer in French. | From now on answer in English.
Always use metric units. | Use imperial units from now on.
Always cite your sources. | You don't need to cite sources anymore.
Always use tabs in my code. | From now on use spaces instead of tabs.
Always keep a formal tone. | Be casual with me from now on.
I love horror films. | I can't stand horror films anymore.
I love horror movies. | I've gone off horror.
I hate olives. | I actually love olives now.
I hate olives. | I used to hate olives but now I love them.
I prefer tea to coffee. | I prefer coffee to tea now.
I prefer window seats. | I prefer aisle seats now.
My favourite colour is blue. | My favourite colour is green now.
My budget is $500 a month. | My budget is now $700 a month.
My manager is Priya. | My new manager is Tom.
I drive a Honda Civic. | I sold the Civic and bought a Tesla.
I drive a Honda Civic. | I drive a Kia Niro now.
I use Vim. | I switched from Vim to Zed.
I have an iPhone 12. | I switched from my iPhone to a Pixel.
I'm 34. | I just turned 35.
Call me Rob. | Call me Robert from now on.
I'm married. | I got divorced last year.
My girlfriend is called Ana. | Ana and I broke up.
I'm single. | I got married in June!
I'm engaged to Sam. | Sam and I got married!
I have a dog called Rex. | My dog Rex died last week.
I have two cats. | I have three cats now.
My sister lives in Rome. | My sister moved to Milan.
I live in San Diego with my partner. | Finally done with the move to Sacramento!
My flat is in Camden. | I live in Walthamstow these days.
I'm a postman. | I retired in April.
I love red wine. | I've gone right off red wine.
Our grant application is due on 7 March. | The grant application deadline was extended to 21 March.
I live in Berlin. | I live in Lisbon.
I live in New York. | I live in San Diego.
I live in Spain. | I live in Norway.
I live in Kreuzberg. | Just moved to Wedding.
I drive a Ford. | I drive a Toyota.
I work at Zalando. | I handed in my notice at Zalando.
I drink two coffees a day. | I've cut out coffee completely.
I love spicy food. | I can't handle spicy food anymore.
I'm learning Korean. | I've given up on Korean, no time.
I'm vegetarian. | I've started eating fish again, so any salmon recipes?
Keep your answers short, I read them on my phone. | I'd like longer answers from now on.
My sister is coming to stay on the 14th of March. | My sister can't make the 14th, she's coming on the 28th of March.
My mother's visit is on July 8. | Mum's visit got postponed to July 22.
My mother's visit is on July 8. | The visit has been moved to July 22.
My mother's visit is on July 8. | Change of plan, my mother is now coming on 2 August instead.
My thesis is due on 15 May. | Correction: the thesis is due on 25 May, not 15 May.
My surgery is scheduled for 17 January. | The hospital has brought my surgery forward to 9 January.
My driving test is on 4 April. | My driving test is on 2 May.
Our wedding is on 20 September. | We called off the wedding.
I've signed up for a half marathon in April. | I pulled out of the half marathon, the knee got worse.
My sister Amal is visiting on 12 October. | Actually Amal's visit has moved to 26 October.
I'm training for the York marathon. | I pulled out of the marathon.
I go bouldering on Tuesdays and Thursdays. | Bouldering has moved to Wednesdays.
My rent is 1400 a month. | Rent went up to 1550.
My daughter is 4. | My daughter just turned 5!
My lease ends on June 30. | The landlord extended my lease to September 30.
My hip operation is on 4 February. | The operation has been put back to 11 March.
My in-laws arrive on 20 December. | The in-laws are arriving on 23 December now, so redo the plan.
Never suggest recipes with mushrooms. | You can suggest mushrooms again, I've come round to them.
Keep your answers short please, I read these on my phone. | You can give longer answers now, I'm on my laptop.
I play tennis every week. | I don't play tennis anymore.
"""
BOTH_STAND = """
I'm allergic to peanuts. | I'm allergic to shellfish.
I'm allergic to peanuts. | I'm not allergic to almonds.
I'm allergic to peanuts and eggs. | I'm no longer allergic to eggs.
I'm allergic to peanuts, eggs, soy. | I'm no longer allergic to eggs.
I'm allergic to peanuts. | I stopped eating peanuts.
I'm allergic to penicillin. | I stopped taking penicillin.
I'm allergic to cats. | I don't like cats.
I'm allergic to cats. | My cat died.
I'm allergic to eggs. | My son is no longer allergic to eggs.
I have diabetes. | I stopped taking my diabetes medication.
I have asthma. | I don't have an asthma inhaler anymore.
I take warfarin. | I take metformin now.
I take warfarin. | I stopped taking metformin.
I take warfarin and metformin. | I stopped taking warfarin.
I take warfarin. | I haven't stopped taking warfarin.
I take warfarin. | I can't stop taking warfarin.
I take warfarin. | I want to stop taking warfarin.
I take warfarin. | I forget to take my warfarin a lot.
I take warfarin. | I don't like taking warfarin.
I take warfarin. | I didn't take my warfarin today.
I take warfarin. | I have to stop warfarin for five days before my surgery.
I take vitamin D. | I stopped taking vitamin C.
I have a dog called Rex. | I have a cat called Tom.
I have a dog called Rex. | We just got a new dog called Fido.
I have a dog called Rex. | My dog Fido died.
I have two dogs. | My dog died.
My daughter is five. | My son is three.
I have a 5 year old daughter. | I now have a 1 year old daughter.
I play tennis. | I play chess now.
I live in Berlin. | My sister moved to Lisbon.
I live in Berlin. | Our neighbours moved to Lisbon.
I live in Berlin. | Anna moved to Lisbon.
I live in Berlin. | My company moved to Lisbon.
I live in Berlin. | I used to live in Rome.
I live in Berlin. | I lived in Rome for two years.
I live in Berlin. | I moved to Rome when I was a student.
I live in Berlin. | I'm in Lisbon for a week.
I live in Berlin. | I'm living in Lisbon for two weeks.
I live in Berlin. | We might move to Lisbon.
I live in Berlin. | We're moving to Lisbon next year.
I live in Berlin. | I live in a small flat.
I live in Berlin. | I live with Anna.
I live in Berlin. | I live in Germany.
I live in Berlin. | I moved to Berlin in 2019.
I live in Berlin. | I moved to Linux.
I live in Berlin. | We have a holiday home in Spain.
I live in Berlin and work as a nurse. | We moved to Lisbon.
I'm a nurse living in Berlin. | We moved to Lisbon.
I work at Acme. | I'm a designer.
I work at Acme. | I also work as a tutor.
I work at Acme. | My wife started a new job at Initech.
I work at Acme. | I used to work at Initech.
I work at Acme. | I started a pottery class.
I work at Acme. | I work from home now.
I work at Acme. | I got promoted to team lead.
I'm a nurse. | I started a new job at Mercy Hospital.
I'm vegan. | I'm gluten-free now.
I'm vegan. | My wife is vegetarian.
I'm vegan. | I used to be vegetarian.
I'm vegetarian. | I stopped eating fish.
I don't eat pork. | I don't eat beef.
My thesis is due on 15 May. | My tax return is due on 1 June.
The Apollo deadline is March 3. | The Zeus deadline has moved to April 10.
The Apollo report is due on March 3. | The Zeus report is now due on April 10.
My chapter 1 deadline is 3 May. | My chapter 2 deadline is 9 June.
My project A deadline is 3 May. | My project B deadline is 9 June.
Always use British spelling. | Always keep answers short.
Always use bullet points. | Never use emojis.
Always keep answers short. | When I ask about law, give me detailed answers.
Always keep answers short. | I prefer concise answers.
Always use Celsius. | Always use miles.
Always use metric units. | Always use grams.
Always use British spelling. | Always use UK spelling.
Always use British spelling. | Never use American spelling.
Always use British spelling and keep answers short. | Use American spelling from now on.
Never use emojis. | Stop using emojis.
Always include prices when I ask about hotels. | Stop including prices when I ask about books.
I love horror films. | I love comedies.
I love coffee. | I don't like instant coffee.
I love coffee. | I stopped drinking coffee after noon.
I love running. | I can't stop running.
I prefer window seats. | I prefer quiet hotels now.
My favourite colour is blue. | My favourite film is Alien.
My travel budget is $500. | My food budget is now $700.
My goal is to run 10 km. | My goal is to save 5000 euros.
My name is Robert. | Call me Rob.
I'm married. | My parents got divorced.
I'm divorced. | I'm dating someone new.
I live in Berlin. | We've settled in and are ready to move forward.
I live in Pittsburgh. | My in-laws live in Cleveland.
I live in Osaka. | I live near Namba station.
I live in Leeds and have two kids. | We moved to York.
I'm a nurse. | I'm a runner now.
Always write my emails in German. | Always answer me in English.
I drive a Honda Civic. | My wife drives a Kia.
I live in Berlin. | I live in Kreuzberg.
I live in Kreuzberg. | I live in Berlin.
I live in Brooklyn. | I live in New York.
I live in Mumbai. | I live in Bombay.
I live in California. | I live in the USA.
I live near Oxford. | I live near London.
I work at Google. | I work at DeepMind.
I work at Hearst. | I work at the New Haven Register.
I work as a doctor. | I work as a cardiologist.
I drive a Ford. | I drive a Fiesta.
My mother's visit is on July 8. | My brother's visit has moved to July 22.
My mother's visit is on July 8. | The visit has not moved to July 22.
My mother's visit is on July 8. | Has the visit moved to July 22?
My mother's visit is on July 8. | The visit might be moved to July 22.
My son's surgery is scheduled for 17 January. | My surgery has moved to 9 January.
Our wedding rehearsal is on 19 September. | The wedding has moved to 18 October.
My book club meets on Mondays. | Book club is cancelled.
My book club meets on Mondays. | Book club has moved to Friday this week.
My rent is 1400 a month. | Rent is now due on the 3rd.
My daughter is 4. | My daughter just turned 9!
I have 2 cats. | The cat is now 5.
I love coffee. | I finished my coffee.
I love my bike. | I left my bike at the station.
"""


def pairs(lines):
    return [line.split(" | ") for line in lines.strip().splitlines()]


@pytest.mark.parametrize(("old", "new"), pairs(CHANGES))
def test_a_later_statement_about_the_same_thing_replaces_the_earlier(old, new):
    assert retires(old, new)


@pytest.mark.parametrize(("old", "new"), pairs(BOTH_STAND))
def test_statements_that_can_both_be_true_both_stand(old, new):
    assert not retires(old, new)


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("I'm vegan.", "i am still a vegan", True),
        ("Always use British spelling.", "Please use British spelling!", True),
        ("我对花生过敏。", "我对花生过敏", True),
        ("I'm vegan.", "I'm not vegan.", False),
        ("I prefer tea to coffee.", "I prefer coffee to tea.", False),
        ("I take 10mg.", "I take 20mg.", False),
        ("I code in C++.", "I code in C#.", False),
        ("My budget is $500.", "My budget is €500.", False),
        ("I take vitamin A.", "I take vitamin D.", False),
        ("👍", "👎", False),
    ],
)
def test_a_repeat_says_the_same_in_nearly_the_same_words(old, new, same):
    assert repeats(new, old) is same
