"""What every part needs: errors, files, the terminal and interrupts."""
