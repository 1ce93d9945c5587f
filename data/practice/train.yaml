# The train split. docs/reference/formats.md explains the fields.

# One call, signed in.
- id: class-alarm
  call: phone.create_alarm
  also: {enabled: true}
  wrong: {time: "03:00"}
  variants:
    - say: Set an alarm labeled "Pottery" for 6:30 pm every Tuesday.
      with: {time: "18:30", repeat_days: [tuesday], label: Pottery}
    - say: I have yoga on Mondays and Thursdays. Give me a 7:15 am alarm on those days, with the label "Yoga".
      with: {time: "07:15", repeat_days: [monday, thursday], label: Yoga}
    - say: Every Saturday at 2 pm I need an alarm called "Spanish".
      with: {time: "14:00", repeat_days: [saturday], label: Spanish}
- id: running-late
  call: phone.send_text_message
  wrong: {phone_number: "4155550112"}
  variants:
    - say: Text "Running ten minutes late" to 415-555-0178.
      with: {phone_number: "4155550178", message: Running ten minutes late}
    - say: I'm held up. Send (415) 555-0189 a text that says "Start without me".
      with: {phone_number: "4155550189", message: Start without me}
    - say: My plumber's number is 415 555 0190. Text him "Stuck in traffic, home soon".
      with: {phone_number: "4155550190", message: "Stuck in traffic, home soon"}
- id: party-contact
  call: phone.add_contact
  wrong: {birthday: "2000-01-02"}
  variants:
    - say: Add my friend Ada Finch to my contacts, with the relationship "friend". Her number is 4155550104, her email is ada@example.com, and she was born on March 14, 1991.
      with: {first_name: Ada, last_name: Finch, phone_number: "4155550104", email: ada@example.com, relationships: [friend], birthday: "1991-03-14"}
    - say: "Save a contact for Ben Ortiz: 4155550105, ben@example.com, birthday 23 July 1988, relationship cousin."
      with: {first_name: Ben, last_name: Ortiz, phone_number: "4155550105", email: ben@example.com, relationships: [cousin], birthday: "1988-07-23"}
    - say: I met Cleo Nash (cleo@example.com, 4155550106) at a party. Put her in my phone as a neighbor, with her birthday, 11/25/1979.
      with: {first_name: Cleo, last_name: Nash, phone_number: "4155550106", email: cleo@example.com, relationships: [neighbor], birthday: "1979-11-25"}
- id: inbox-deadline
  call: todoist.create_task
  wrong: {due_date: "2023-12-01"}
  variants:
    - say: Add "Renew passport" to my Todoist inbox, due June 5, 2023, with high priority.
      with: {project_id: 0, title: Renew passport, due_date: "2023-06-05", priority: high}
    - say: I have to return some books by 26 May 2023. Put "Return library books" in my Todoist inbox with that due date, at the lowest priority.
      with: {project_id: 0, title: Return library books, due_date: "2023-05-26", priority: low}
    - say: 'New task for my Todoist inbox: "Pay parking fine". Due: 6/14/2023. Priority: High.'
      with: {project_id: 0, title: Pay parking fine, due_date: "2023-06-14", priority: high}
- id: favorite-project
  call: todoist.create_project
  wrong: {is_favorite: false}
  variants:
    - say: Create a green Todoist project called "Balcony" and make it a favorite.
      with: {name: Balcony, color: green, is_favorite: true}
    - say: 'I want a new favorite project in Todoist. Name: "Moving Day". Color: Orange.'
      with: {name: Moving Day, color: orange, is_favorite: true}
    - say: Start a "Book Club" project on Todoist, in Blue, and add it to my favorites.
      with: {name: Book Club, color: blue, is_favorite: true}
- id: repay-meal
  call: venmo.create_transaction
  wrong: {amount: 1}
  variants:
    - say: Send $18.50 on Venmo to ivy.lund@example.com with the note "Ramen".
      with: {receiver_email: ivy.lund@example.com, amount: 18.5, description: Ramen}
    - say: I owe paul.okoro@example.com twelve dollars. Venmo it to him, and describe it as "Tacos".
      with: {receiver_email: paul.okoro@example.com, amount: 12, description: Tacos}
    - say: Pay greta.voss@example.com back $31 through Venmo. The description should be "Sunday brunch".
      with: {receiver_email: greta.voss@example.com, amount: 31, description: Sunday brunch}
- id: party-volume
  call: spotify.set_volume
  wrong: {volume: 4}
  variants:
    - say: The guests are here. Set Spotify to 80% of full volume.
      with: {volume: 8}
    - say: Turn my Spotify volume all the way up.
      with: {volume: 10}
    - say: We want to dance, so put Spotify's volume at 90 percent of the maximum.
      with: {volume: 9}
- id: tagged-recipe
  call: simple_note.create_note
  wrong: {tags: [misc]}
  variants:
    - say: Make a note titled "Pesto" that says "Basil, garlic and pine nuts", and tag it recipes.
      with: {title: Pesto, content: "Basil, garlic and pine nuts", tags: [recipes]}
    - say: Save "Soak the beans overnight" in Simple Note under the title "Chili", with the tags dinner and winter.
      with: {title: Chili, content: Soak the beans overnight, tags: [dinner, winter]}
    - say: 'New note, tagged baking. Title: "Scones". Text: "Keep the butter cold".'
      with: {title: Scones, content: Keep the butter cold, tags: [baking]}
- id: paperwork-folder
  call: file_system.create_directory
  wrong: {directory_path: ~/other}
  variants:
    - say: Create the folder ~/documents/taxes/2023. There is no taxes folder yet.
      with: {directory_path: ~/documents/taxes/2023, recursive: true}
    - say: In my home directory, make a new folder "insurance" with a folder "claims" inside it.
      with: {directory_path: ~/insurance/claims, recursive: true}
    - say: I need a folder named "receipts" directly in my home directory.
      with: {directory_path: ~/receipts}
- id: household-file
  call: file_system.create_file
  wrong: {content: Nothing}
  variants:
    - say: Replace what is in ~/documents/groceries.txt with "Milk and oats".
      with: {file_path: ~/documents/groceries.txt, content: Milk and oats, overwrite: true}
    - say: The file chores.txt, in the documents folder of my home directory, is out of date. It should say only "Mop the kitchen".
      with: {file_path: ~/documents/chores.txt, content: Mop the kitchen, overwrite: true}
    - say: Save "Fix the gate" as a new file, repairs.txt, in my home directory.
      with: {file_path: ~/repairs.txt, content: Fix the gate}
- id: file-download
  call: file_system.move_file
  wrong: {destination_file_path: ~/documents/other.pdf}
  variants:
    - say: Move ~/downloads/invoice.pdf into the folder ~/documents/bills.
      with: {source_file_path: ~/downloads/invoice.pdf, destination_file_path: ~/documents/bills/invoice.pdf}
    - say: I just downloaded lease.pdf to ~/downloads. It belongs in ~/documents/housing, so move it there.
      with: {source_file_path: ~/downloads/lease.pdf, destination_file_path: ~/documents/housing/lease.pdf}
    - say: Under my home directory, move payslip.pdf from downloads to documents/work.
      with: {source_file_path: ~/downloads/payslip.pdf, destination_file_path: ~/documents/work/payslip.pdf}
- id: scheduled-greeting
  call: gmail.create_draft
  wrong: {scheduled_send_at: "2023-12-01|01:00:00"}
  variants:
    - say: Schedule an email to tomas.reed@example.com for June 2, 2023 at 9 am, with the subject "Happy birthday" and the body "Have a great day".
      with: {recipient_email_addresses: [tomas.reed@example.com], subject: Happy birthday, body: Have a great day, scheduled_send_at: "2023-06-02|09:00:00"}
    - say: Draft "You will do well" to ivy.lund@example.com, subject "Good luck", and have it go out on 24 May 2023 at 7:30 am.
      with: {recipient_email_addresses: [ivy.lund@example.com], subject: Good luck, body: You will do well, scheduled_send_at: "2023-05-24|07:30:00"}
    - say: At 6 pm on May 30, 2023, lena.keel@example.com should get an email titled "Welcome home" that says "We missed you". Schedule it.
      with: {recipient_email_addresses: [lena.keel@example.com], subject: Welcome home, body: We missed you, scheduled_send_at: "2023-05-30|18:00:00"}
- id: even-split
  call: splitwise.record_expense
  wrong: {paid_amount: 6}
  variants:
    - say: I (nora.keel@example.com) paid $60 for "Groceries". Put it on Splitwise, split equally between me and greta.voss@example.com.
      with: {description: Groceries, paid_amount: 60, payer_email: nora.keel@example.com, debtor_emails: [nora.keel@example.com, greta.voss@example.com]}
    - say: Record "Taxi" on Splitwise. It cost $45 and I paid, as nora.keel@example.com. I share it evenly with ivy.lund@example.com and paul.okoro@example.com.
      with: {description: Taxi, paid_amount: 45, payer_email: nora.keel@example.com, debtor_emails: [nora.keel@example.com, ivy.lund@example.com, paul.okoro@example.com]}
    - say: tomas.reed@example.com and I are going halves on "Flowers", for which I paid $38. Add that to Splitwise. I am nora.keel@example.com.
      with: {description: Flowers, paid_amount: 38, payer_email: nora.keel@example.com, debtor_emails: [nora.keel@example.com, tomas.reed@example.com]}
- id: shared-playlist
  call: spotify.create_playlist
  wrong: {is_public: false}
  variants:
    - say: Create a public Spotify playlist called "Summer Porch".
      with: {title: Summer Porch, is_public: true}
    - say: Start a playlist named "Karaoke Night" that anyone on Spotify can see.
      with: {title: Karaoke Night, is_public: true}
    - say: I'd like a new Spotify playlist, "Block Party". Make it public.
      with: {title: Block Party, is_public: true}

# Dependent calls, signed in.
- id: text-by-name
  call: phone.send_text_message
  code: |
    contact = apis.phone.search_contacts(query=$name)[0]
    apis.phone.send_text_message(phone_number=contact["phone_number"], message=$message)
  wrong: {name: Lena Keel}
  variants:
    - say: Text my contact Ivy Lund "Thanks for the ride".
      given: {name: Ivy Lund}
      with: {phone_number: "4155550123", message: Thanks for the ride}
    - say: Omar Haddad is in my contacts. Send him the text "The report is ready".
      given: {name: Omar Haddad}
      with: {phone_number: "4155550134", message: The report is ready}
    - say: Look up Paul Okoro's number and text him "I have your umbrella".
      given: {name: Paul Okoro}
      with: {phone_number: "4155550156", message: I have your umbrella}
- id: move-alarm
  call: phone.update_alarm
  code: |
    alarm = next(a for a in apis.phone.show_alarms() if a["label"] == $label)
    apis.phone.update_alarm(alarm_id=alarm["alarm_id"], time=$time)
  wrong: {label: Lunch walk}
  variants:
    - say: Move my "Gym" alarm to 6:45 am.
      which: {label: Gym}
      with: {time: "06:45"}
    - say: My alarm labeled "Bedtime" should ring at 10:30 pm from now on.
      which: {label: Bedtime}
      with: {time: "22:30"}
    - say: Change the time of the "School run" alarm to 8 am.
      which: {label: School run}
      with: {time: "08:00"}
- id: extend-list
  call: simple_note.add_content_to_note
  code: |
    note = apis.simple_note.search_notes(query=$title)[0]
    apis.simple_note.add_content_to_note(note_id=note["note_id"], append_or_prepend=$append_or_prepend, added_content=$added_content)
  wrong: {title: Visa steps}
  variants:
    - say: Add "Olive oil" to the end of my "Shopping list" note.
      which: {title: Shopping list}
      with: {append_or_prepend: append, added_content: Olive oil}
    - say: Put "Sunscreen" at the top of my note called "Packing list".
      which: {title: Packing list}
      with: {append_or_prepend: prepend, added_content: Sunscreen}
    - say: My "Gift ideas" note needs a last line, "A kite for Tomas".
      which: {title: Gift ideas}
      with: {append_or_prepend: append, added_content: A kite for Tomas}
- id: project-errand
  call: todoist.create_task
  code: |
    project = apis.todoist.show_projects(query=$project)[0]
    apis.todoist.create_task(project_id=project["project_id"], title=$title, priority=$priority)
  wrong: {project: Inbox}
  variants:
    - say: Add the task "Buy mulch" to my Garden project in Todoist, with low priority.
      with: {project: Garden, title: Buy mulch, priority: low}
    - say: My Todoist project Wedding needs a high-priority task, "Book the florist".
      with: {project: Wedding, title: Book the florist, priority: high}
    - say: In Todoist, put "Check the brakes" under Car and give it the highest priority.
      with: {project: Car, title: Check the brakes, priority: high}

# The official style: sign in, read the docs, page through results.
- id: total-sent
  pages: venmo.show_transactions
  code: |
    amounts = [t["amount"] for t in found if t["receiver"]["name"] == $name]
    apis.supervisor.complete_task(answer=sum(amounts))
  variants:
    - say: How many dollars have I sent Ivy Lund on Venmo in all?
      given: {name: Ivy Lund}
      answer: 154
    - say: Add up every Venmo payment that I made to Greta Voss. What is the total, in dollars?
      given: {name: Greta Voss}
      answer: 185
    - say: What do my Venmo payments to Paul Okoro come to, in dollars? Ignore what he paid me.
      given: {name: Paul Okoro}
      answer: 110
- id: pin-tagged
  call: simple_note.update_note
  pages: simple_note.search_notes
  code: |
    for note in [n for n in found if $tags in n["tags"]]:
        apis.simple_note.update_note(access_token=token, note_id=note["note_id"], pinned=$pinned)
  variants:
    - say: Pin all my Simple Note notes that are tagged "home".
      which: {tags: home}
      with: {pinned: true}
    - say: I leave soon. In Simple Note, pin every note with the tag "travel".
      which: {tags: travel}
      with: {pinned: true}
    - say: Each of my notes tagged "food" in Simple Note should be pinned. Please do that.
      which: {tags: food}
      with: {pinned: true}
