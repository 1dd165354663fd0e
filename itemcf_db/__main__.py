from itemcf_db.cli import main

main()
